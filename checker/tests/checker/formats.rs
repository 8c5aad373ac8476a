//! The three formats: what they mean, what they refuse, and that nothing makes them panic.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use quorumbox_checker::Verdict::{Linearizable, NotLinearizable};
use quorumbox_checker::{History, Op, Outcome, Record, Verdict, freshness};

use crate::workload::{Shape, add_violation};
use crate::{cas, history_of, read, report, unknown, write};

const JSON: &str = r#"{"client":3,"op":"write","key":"x","value":"7","invoke":12,"complete":19,"outcome":"ok"}
{"client":2,"op":"cas","key":"x","expect":"7","value":"é","invoke":20,"complete":null,"outcome":"unknown"}
{"client":1,"op":"read","key":"x","value":"\u00e9","invoke":23,"complete":25,"outcome":"ok","x":[{}]}
"#;
const EDN: &str = r#"; A comment
[{:process 0, :type :invoke, :f :write, :value [:a "x ] \" é"]}
 {:process :nemesis :type :info :f :start :value {:n1 #{:n2 :n3}, :c \]}}
 #_{:process 0 :type :fail :f :write}
 #jepsen.history.Op{:index 1, :process 0, :type :ok, :f :write, :value [:a "x ] \" é"]}
 {:process 1 :type :invoke :f :cas :value [:b [nil 1N]] :at #inst "2020" :ratio 1/2}
 {:process 2 :type :invoke :f :read :value [:b nil]}
 {:process 2 :type :ok :f :read :value [:b 1]}
 {:process 2 :type :invoke :f :read :value [:a nil]}
 {:process 2 :type :ok :f :read :value [:a "x ] \" é"]}]
"#;
const LOG: &str = "INFO  jepsen.core - Worker 0 starting
INFO  jepsen.util - 0\t:invoke\t:write\t1
INFO  jepsen.util - :nemesis\t:info\t:start\tCut off {:n1
2024-05-01 10:00:00,123{GMT}\tINFO\t[jepsen worker 0] jepsen.print: 0\t:info\t:write\t1\ttimed out
1 :invoke :cas [1 2]
1 :ok :cas [1 2]
1 :invoke :delete nil
1 :ok :delete nil
1 :invoke :read nil
1 :ok :read nil
";

fn verdict(text: impl AsRef<[u8]>) -> Verdict {
    report(&History::read(text.as_ref()).unwrap()).verdict
}

#[track_caller]
fn refuses(text: impl AsRef<[u8]>, start: &str) {
    let message = History::read(text.as_ref()).expect_err("an error").to_string();
    assert!(message.starts_with(start), "{message}");
}

fn lines(records: &[Record]) -> String {
    let mut text = Vec::new();
    records.iter().for_each(|record| record.write_line(&mut text).unwrap());
    String::from_utf8(text).unwrap()
}

#[test]
fn each_format_is_understood_however_it_was_saved() {
    let spoilers = [
        (JSON, r#""\u00e9""#, "null"),
        (EDN, ":read :value [:b 1]", ":read :value [:b 2]"),
        (LOG, ":ok :read nil", ":ok :read 2"),
    ];
    for (good, from, to) in spoilers {
        for (text, expected) in [(good, Linearizable), (&good.replace(from, to), NotLinearizable)] {
            assert_eq!(verdict(text), expected, "{text}");
            assert_eq!(verdict(text.trim_end()), expected);
            let windows = format!("\u{feff}\n{}", text.replace('\n', " \r\n\r\n"));
            assert_eq!(verdict(&windows), expected);
            let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
            assert_eq!(verdict(utf16), expected);
        }
    }
}

#[test]
fn records_are_written_in_the_documented_form() {
    let mismatch = Outcome::Mismatch { saw: Some(None) };
    let records = [
        Record { intended: Some(1), error: Some("no leader"), ..unknown(write("\"", 2, 3)) },
        Record { outcome: mismatch, ..cas("a", "b", 4, 5) },
        Record { op: Op::Siblings(&[Some("a"), None]), ..read(None, 6, 7) },
    ];
    let expected = r#"{"client":1,"op":"write","key":"x","value":"\"","invoke":2,"complete":null,"outcome":"unknown","intended":1,"error":"no leader"}
{"client":3,"op":"cas","key":"x","expect":"a","value":"b","invoke":4,"complete":5,"outcome":"mismatch","saw":null}
{"client":2,"op":"read","key":"x","siblings":["a",null],"invoke":6,"complete":7,"outcome":"ok"}
"#;
    assert_eq!(lines(&records), expected);
    assert_eq!(report(&History::read(expected.as_bytes()).unwrap()), report(&history_of(records)));
}

#[test]
fn a_long_history_is_the_same_through_text() {
    let shape = Shape { cas: 0.2, deletes: 0.1, unknown: 0.02, ..Shape::new(50_000, 4) };
    let names = shape.names();
    let mut records = shape.generate(&names, 1);
    add_violation(&mut records);
    let text = lines(&records);
    refuses(format!("{text}{{"), &format!("line {}:", records.len() + 1));
    let (through_text, direct) = (History::read(text.as_bytes()).unwrap(), history_of(records));
    assert_eq!(report(&through_text), report(&direct));
    assert_eq!(freshness(&through_text), freshness(&direct));
}

#[test]
fn edn_operations_may_span_lines_and_blocks() {
    let write = |stage| format!("{{:process 0\n:type {stage}\n:f :write\n:value \"a\nb\"}}\n");
    let text = [write(":invoke"), write(":ok")].concat().repeat(8_000);
    assert_eq!(History::read(text.as_bytes()).unwrap().len(), 8_000);
    refuses(text + "{:process 0}", "line 80001: missing :type");
}

#[test]
fn bad_json_is_refused_with_its_line() {
    for (from, to, message) in [
        (r#""value":"7","#, "", "line 1: missing field `value`"),
        (r#""value":"\u00e9","#, "", "line 3: missing field `value`"),
        (r#""expect":"7","#, "", "line 2: missing field `expect`"),
        (r#""cas""#, r#""append""#, "line 2: unknown variant `append`"),
        (r#""unknown""#, r#""ok""#, "line 2: `complete` is needed"),
        (r#""ok"}"#, r#""mismatch"}"#, "line 1: only a cas"),
        (":25", ":22", "line 3: `complete` is earlier"),
        (":25", ":18446744073709551615", "line 3: a time is above"),
        (":25", ":25.5", "line 3: invalid type: floating point"),
        (r#""x":[{}]"#, r#""siblings":[]"#, "line 3: `siblings` needs"),
        (r#"{"client":3"#, r#"[{"client":3"#, "line 1: expected one JSON object on each line"),
    ] {
        refuses(JSON.replacen(from, to, 1), message);
    }
    refuses([JSON.as_bytes(), b"\xff"].concat(), "line 4: the text is not UTF-8");
}

#[test]
fn bad_jepsen_is_refused_with_its_line() {
    for (text, from, to, message) in [
        (EDN, ":f :cas", ":f :txn", "line 6: there is no model for `:txn`"),
        (
            EDN,
            "[:b 1]",
            &format!("[:b {}]", "[".repeat(33) + &"]".repeat(33)),
            "line 8: a value nests",
        ),
        (EDN, "[:b 1]", "[:a 1]", "line 8: the read on line 7 was of another key"),
        (EDN, "[:b [nil 1N]]", "[nil 1]", "line 6: some operations have a [key value]"),
        (EDN, "[:b nil]}", "[:b nil}", "line 7: a bracket closes"),
        (EDN, "]}]\n", "]}", "line 2: a bracket or a string is never closed"),
        (EDN, "]}]\n", "]", "line 10: a bracket or a string is never closed"),
        (EDN, "]}]\n", "]}] []", "line 10: there is more"),
        (LOG, "1 :ok :cas [1 2]\n", "", "line 6: process 1 has not completed"),
        (LOG, "1 :invoke :cas [1 2]\n", "", "line 5: process 1 completes"),
        (LOG, ":ok :cas [1 2]", ":ok :cas [1 3]", "line 6: the invocation on line 5"),
        (LOG, ":invoke :cas [1 2]", ":invoke :cas 1", "line 5: a cas needs"),
        (LOG, ":invoke\t:write\t1", ":inv", "line 2: expected"),
        (LOG, ":ok :read nil", ":ok :read", "line 10: expected"),
    ] {
        refuses(text.replacen(from, to, 1), message);
    }
    refuses("[".repeat(100_000), "line 1: a bracket or a string is never closed");
}

#[test]
fn nothing_to_check_is_an_error() {
    for text in ["", " \n", "[]", "; only this", "{:process :nemesis :type :info :f :stop}"] {
        refuses(text, "the history is empty");
    }
}

fn survives(bytes: &[u8]) {
    let Ok(history) = History::read(bytes) else { return };
    match report(&history).explanation {
        Some(explanation) => assert!(explanation.html_page().contains("<svg")),
        None => assert_eq!(freshness(&history).stale_reads(), 0),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn noise_never_panics(bytes: Vec<u8>, syntax in r#"[\[{(#][\[\]{}()#_"\\;:a1é\x0b \n]{0,24}"#) {
        survives(&bytes);
        survives(syntax.as_bytes());
    }

    #[test]
    fn damage_never_panics(
        text in prop::sample::select(vec![JSON, EDN, LOG]),
        edits in prop::collection::vec((0..600_usize, 0..6_usize, r#"[\[\]{}()#_"\\;:,0-9é \n]{0,2}"#), 1..4),
    ) {
        let mut chars: Vec<_> = text.chars().collect();
        for (at, removed, inserted) in edits {
            let at = at % (chars.len() - removed);
            chars.splice(at..at + removed, inserted.chars());
        }
        survives(String::from_iter(chars).as_bytes());
    }
}

#[test]
fn a_comment_that_ends_in_a_bare_cr_hides_nothing() {
    let read = |stage| format!("{{:process 0 :type {stage} :f :read :value 1}} ; why\r");
    assert_eq!(verdict(read(":invoke") + &read(":ok")), NotLinearizable);
}

#[test]
fn lines_that_have_run_together_are_refused_and_not_half_read() {
    refuses("0 :invoke :write 1\r0 :ok :write 1\r", "line 1: lines end in a bare CR");
    refuses(JSON.replace('\n', "\r"), "line 1: lines end in a bare CR");
    refuses("0 :invoke :read nil\n0 :ok :read nil 1 :invoke :write 2\n", "line 2: two events");
}

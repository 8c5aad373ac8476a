//! `quorumbox check`.

use std::fs;

use assert_cmd::assert::Assert;
use serde_json::{Value, json};

use crate::quorumbox;

const GOOD: &str = r#"{"client":1,"op":"write","key":"x","value":"7","invoke":0,"complete":10,"outcome":"ok"}
{"client":1,"op":"write","key":"x","value":"8","invoke":20,"complete":30,"outcome":"ok"}
"#;
const STALE_READ: &str =
    r#"{"client":2,"op":"read","key":"x","value":"7","invoke":40,"complete":50,"outcome":"ok"}"#;

fn check(arguments: &[&str], input: &str) -> Assert {
    quorumbox().arg("check").args(arguments).write_stdin(input).assert()
}

fn stdout(assert: &Assert) -> String {
    String::from_utf8_lossy(&assert.get_output().stdout).into_owned()
}

fn stderr(assert: &Assert) -> String {
    String::from_utf8_lossy(&assert.get_output().stderr).into_owned()
}

#[test]
fn a_good_history_passes() {
    check(&[], GOOD).code(0).stdout("standard input: linearizable (2 operations, 1 key)\n");
}

#[test]
fn a_violation_is_explained() {
    check(&["-"], &[GOOD, STALE_READ].concat()).code(1).stdout(
        "standard input: not-linearizable (3 operations, 1 key)
  On key x, client 2's read of 7 (line 3) was out of date: client 1's write of 8 (line 2) came \
between client 1's write of 7 (line 1) and it.
  |--|               client 1, line 1: write of 7
        |--|         client 1, line 2: write of 8
              |xx|   client 2, line 3: read of 7
  For a picture, add --html violation.html.
",
    );
}

#[test]
fn json_and_the_page_carry_the_explanation() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("why.html");
    let output = check(&["--json", "--html", page.to_str().unwrap()], &[GOOD, STALE_READ].concat());
    let report: Value = serde_json::from_str(&stdout(&output.code(1))).unwrap();
    assert_eq!(report["verdict"], "not-linearizable");
    assert_eq!(report["explanation"]["operations"][2]["line"], 3);
    assert!(fs::read_to_string(page).unwrap().contains("<svg"));
}

#[test]
fn a_spent_budget_is_inconclusive() {
    let needs_search = [GOOD, GOOD, &STALE_READ.replace("\"7\"", "\"8\"")].concat();
    for (flag, limit, reason) in [("--max-time", "0s", "time"), ("--max-memory", "1B", "memory")] {
        let output = check(&["--json", flag, limit], &needs_search).code(4);
        let report: Value = serde_json::from_str(&stdout(&output)).unwrap();
        assert_eq!((&report["verdict"], &report["reason"]), (&json!("unknown"), &json!(reason)));
        assert!(stdout(&check(&[flag, limit], &needs_search)).contains(flag));
    }
    check(&[], &needs_search).code(0);
}

#[test]
fn a_first_value_that_nothing_wrote_is_asked_about() {
    let history = "0 :invoke :cas [\"a b\" 1]\n0 :ok :cas [\"a b\" 1]\n";
    let text = stdout(&check(&[], history).code(4));
    assert!(text.contains(r#"add --initial '"a b"';"#), "{text}");
    let report: Value =
        serde_json::from_str(&stdout(&check(&["--json"], history).code(4))).unwrap();
    assert_eq!(
        json!([report["verdict"], report["reason"], report["initial"]]),
        json!(["unknown", "initial", "\"a b\""])
    );
    assert!(text.contains(report["advice"][0].as_str().unwrap()));
    for (initial, code) in [("\"a b\"", 0), ("a b", 0), ("nil", 1), ("-1", 1)] {
        check(&["--initial", initial], history).code(code);
    }
}

#[test]
fn flags_settle_whether_pairs_are_keys() {
    let history = |asked: &str| {
        let write = |pair| format!("0 :invoke :write {pair}\n0 :ok :write {pair}\n");
        format!("{}{}1 :invoke :read {asked}\n1 :ok :read [1 5]\n", write("[1 5]"), write("[2 6]"))
    };
    assert!(stderr(&check(&[], &history("[1 5]")).code(2)).contains("--keyed if"));
    check(&["--keyed"], &history("[1 5]")).code(0);
    check(&["--unkeyed"], &history("[1 5]")).code(1);
    for arguments in [&[][..], &["--json"]] {
        assert!(stdout(&check(arguments, &history("nil")).code(1)).contains("add --keyed"));
    }
}

#[test]
fn bad_input_is_never_a_verdict() {
    let append = "[{:process 0 :type :invoke :f :append :value 1}]";
    for (input, message) in
        [("", "empty"), (&[GOOD, "{\"client\":"].concat(), "line 3"), (append, "no model for")]
    {
        let output = check(&["--json"], input).code(2).stdout("");
        assert!(stderr(&output).contains(message), "{}", stderr(&output));
    }
}

#[test]
fn several_files_are_answered_in_order_and_the_worst_status_wins() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("good"), GOOD).unwrap();
    fs::write(folder.path().join("bad"), [GOOD, STALE_READ].concat()).unwrap();
    let run = |files: &[&str]| {
        quorumbox().current_dir(&folder).args(["check", "--json"]).args(files).assert()
    };
    let lines = stdout(&run(&["bad", "good"]).code(1));
    let reports: Vec<Value> = lines.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let answers: Vec<_> = reports.iter().map(|it| json!([it["file"], it["verdict"]])).collect();
    assert_eq!(answers, [json!(["bad", "not-linearizable"]), json!(["good", "linearizable"])]);

    let output = run(&["bad", "missing", "good"]).code(2);
    assert_eq!(stdout(&output), lines);
    assert!(stderr(&output).contains("missing"));
}

#[test]
fn the_page_never_replaces_a_history() {
    let folder = tempfile::tempdir().unwrap();
    let history = [GOOD, STALE_READ].concat();
    for (name, arguments) in
        [("a.jsonl", &["--html", "a.jsonl"][..]), ("a.html", &["a.html", "--html", "./a.html"])]
    {
        fs::write(folder.path().join(name), &history).unwrap();
        let mut command = quorumbox();
        command.current_dir(&folder).arg("check").args(arguments).write_stdin(&*history);
        command.assert().code(2);
        assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), history);
    }
}

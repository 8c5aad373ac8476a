//! Each kind of violation has its sentence and its operations.

use quorumbox_checker::{Explanation, Op, Outcome, Record};

use crate::{cas, delete, history_of, read, report, unknown, write};

fn explain(records: &[Record]) -> Explanation {
    report(&history_of(records.iter().copied())).explanation.expect("a violation")
}

#[track_caller]
fn says(records: &[Record], lines: &[u32], words: &str) {
    let explanation = explain(records);
    assert!(explanation.sentence.contains(words), "{}", explanation.sentence);
    assert_eq!(explanation.operations.iter().map(|it| it.line).collect::<Vec<_>>(), lines);
}

#[test]
fn a_stale_read_shows_only_the_writes_that_matter() {
    let records = [write("z", 0, 1), write("a", 2, 3), write("b", 4, 5), read(Some("a"), 6, 7)];
    says(&records, &[2, 3, 4], "read of a (line 4) was out of date: client 1's write of b");
    says(&[write("a", 0, 1), read(None, 2, 3)], &[1, 2], "between the empty start and it");
}

#[test]
fn reads_that_disagree_on_the_order_of_writes() {
    let (a, b) = (Some("a"), Some("b"));
    let records =
        [write("a", 0, 20), write("b", 1, 20), read(a, 2, 3), read(b, 4, 5), read(a, 6, 7)];
    says(
        &records,
        &[1, 2, 3, 4, 5],
        "read of b (line 4) came between client 2's read of a (line 3)",
    );
}

#[test]
fn values_from_nowhere() {
    let seen = read(Some("a"), 2, 3);
    says(&[seen], &[1], "found a, which nothing wrote");
    let failed = Record { outcome: Outcome::Fail, ..write("a", 0, 1) };
    says(&[failed, seen], &[1, 2], "failed write of a (line 1) had no effect");
    says(&[seen, write("a", 4, 5)], &[1, 2], "ended before client 1's write of a (line 2) began");
    says(&[seen, write("a", 4, 5), write("a", 6, 7)], &[1], "before any write of it began");
}

#[test]
fn broken_cas() {
    let first = write("a", 0, 1);
    says(&[first, cas("a", "b", 2, 9), cas("a", "c", 3, 9)], &[1, 2, 3], "both replaced a");
    says(
        &[cas("a", "b", 0, 9), cas("b", "a", 1, 9)],
        &[1, 2],
        "only cas operations that come after",
    );
    let broken = [first, write("z", 2, 3), cas("a", "b", 0, 9), read(Some("b"), 10, 11)];
    says(&broken, &[1, 3, 2, 4], "chain of cas operations that was broken");
    let refused = |saw| Record { outcome: Outcome::Mismatch { saw }, ..cas("a", "b", 2, 3) };
    says(&[first, refused(Some(Some("a")))], &[2], "although it met the value that it expected");
    says(&[first, refused(None)], &[1, 2], "nothing could have left another value in between");
}

#[test]
fn siblings_are_no_register_read() {
    let both = Record::ok(2, "x", Op::Siblings(&[Some("a"), Some("b")]), 2, 3);
    says(
        &[write("a", 0, 9), write("b", 1, 9), both],
        &[1, 2, 3],
        "read of a and b (line 3) returned several",
    );
}

#[test]
fn one_delete_cannot_explain_two_absences() {
    let records = [
        write("a", 0, 1),
        unknown(delete(2, 3)),
        read(None, 4, 5),
        write("b", 6, 7),
        read(None, 8, 9),
    ];
    says(&records, &[2, 3, 4, 5], "could have left null in between is used up");
}

#[test]
fn text_stays_text() {
    let value = "</text><script>\u{1b}[2J&";
    let explanation = explain(&[Record { key: "<b>", ..read(Some(value), 0, 1) }]);
    assert!(!explanation.sentence.contains('\u{1b}'));
    let page = explanation.html_page();
    assert!(page.contains(explanation.html_fragment().trim()));
    assert!(!page.contains("<script") && !page.contains("<b>"));
    assert!(page.contains("&#60;/text&#62;"));
}

#[test]
fn a_report_survives_json() {
    let report = report(&history_of([unknown(write("a", 4, 5)), read(Some("a"), 0, 1)]));
    let json = serde_json::to_string(&report).unwrap();
    assert!(json.starts_with(r#"{"verdict":"not-linearizable""#));
    assert_eq!(report, serde_json::from_str(&json).unwrap());
}

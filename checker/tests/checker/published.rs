//! Other projects' histories with known verdicts, which are not part of this repository.
//! `QUORUMBOX_HISTORIES` names a folder whose `verdicts.tsv` lists each file and its verdict.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use quorumbox_checker::{Budget, History, check_any_start};

#[test]
fn every_published_verdict_is_reproduced() {
    let Some(folder) = std::env::var_os("QUORUMBOX_HISTORIES").map(PathBuf::from) else {
        // Written directly, because the test harness hides what `eprintln!` prints.
        return writeln!(io::stderr(), "SKIPPED published histories: set QUORUMBOX_HISTORIES")
            .unwrap();
    };
    let verdicts = fs::read_to_string(folder.join("verdicts.tsv")).unwrap();
    assert!(verdicts.lines().count() > 0);
    for line in verdicts.lines() {
        let (file, verdict) = line.split_once('\t').unwrap();
        let history = History::read(File::open(folder.join(file)).unwrap()).unwrap();
        let (report, _) = check_any_start(&history, &Budget { time: None, ..Budget::default() });
        assert_eq!(report.verdict.to_string(), verdict, "{file}");
    }
}

//! Tables of round trips, as spreadsheets save them.

use super::ms;
use crate::profile::{Cloud, Matrix};

#[test]
fn every_layout_gives_the_same_round_trips() {
    for csv in [
        "region,a,b,c\na,0,10,20.5\nb,10,0,30\nc,20.5,30,0\n",
        ",a,b,c\r\na,5,9,20\r\nb,11,5,30\r\nc,21,30,5\r\n",
        ",a,b,c\na,,10,20.5\nb,,,30\nc,,,\n",
        ",a,b,c\na,0,10,20.5\nb,0,0,30\nc,0,0,0\n",
        "ms,a,b,Remarks\nb,10,,checked\nc,20.5,30,\n",
        "ms,a,b\nb,10\nc,20.5,30\n",
        "RTT, measured in May;;;\n;;;\n;A;B;C\na;-;10;20,5\nb;10;-;30\n\nc;20,5;30;-\nSource: ping;;;\n",
        "sep=;\n;a;b;c\nc;20,5;30;\na;;10;20,5\n",
        "\ta\tb\tc\na\t\t10 ms\t20.5 ms\nb\t\t\t0.03s\n",
        "c,b,a,region\n20.5,10,0,a\n30,0,10,b\n0,30,20.5,c\n",
        "a,b,from\n10,,b\n20.5,30,c\n",
        ",region,a,b,c\n0,a,0,10,20.5\n1,b,10,0,30\n2,c,20.5,30,0\n",
        "No.,Continent,Region,a,b,c\n1,Asia,a,,10,20.5\n2,Asia,b,,,30\n",
        ",a,b,c,Average\na,,10,20.5,15.25\nb,10,,30,20\nc,20.5,30,,25.25\nTotal,30.5,40,50.5,\n",
        ",,a,b,c\n,a,,\"10,0\",\"20,5\"\n,b,,,30\n",
    ] {
        let matrix = Matrix::parse(csv, "test.csv").expect(csv);
        let rtts = [("a", "b"), ("c", "a"), ("b", "c")]
            .map(|(a, b)| matrix.rtt_between(a, b).map(|rtt| rtt.as_micros()));
        assert_eq!((matrix.places.len(), rtts), (3, [10_000, 20_500, 30_000].map(Some)), "{csv}");
    }
}

#[test]
fn a_name_is_the_same_in_any_case_and_however_its_accents_are_saved() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, ",na,ZÜRICH\nna,,90\nzu\u{308}rich,92,\n").unwrap();
    let matrix = Matrix::read(file.path()).unwrap();
    assert_eq!((matrix.places.len(), matrix.rtt_between("NA", "zürich")), (2, Some(ms(91))));
}

#[test]
fn a_table_that_could_be_misread_is_refused() {
    for (csv, words) in [
        ("a,b,c\nb,10\nc,20,30", "`30` is on the diagonal"),
        ("", "found no table"),
        ("1,2\n3,4", "found no table"),
        (",a,b,c\na,,10,20,5\nb,,,30", "test.csv:2: `5` is under no region's column"),
        (",a,b\na,,10\nb,ten,", "test.csv:3: b to a: `ten` is not a number"),
        (",a,b\na,,-10", "is negative"),
        (";a;b\na;;1,200", "thousands or decimals"),
        (",a,b,A\na,,10", "duplicate column `A`"),
        (",a,b\na,,10\na,,11", "test.csv:3: duplicate row `a`"),
        ("a,b,c\na,0,10,20\nb,10,0,30\nc,20,30,0", "lacks its corner"),
    ] {
        let error = Matrix::parse(csv, "test.csv").expect_err(csv).to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn short_paths_of_the_aws_table_agree_with_pings() {
    // ICMP between EC2 instances on 5 June 2020, from github.com/vitorenesduarte/fantoch.
    let aws = Cloud::Aws.matrix();
    for (a, b, ping_ms) in [
        ("eu-west-2", "eu-west-3", 7.8),
        ("eu-west-1", "eu-west-2", 10.5),
        ("eu-central-1", "eu-north-1", 20.0),
        ("ca-central-1", "us-east-2", 24.1),
    ] {
        let table_ms = aws.rtt_between(a, b).unwrap().as_secs_f64() * 1e3;
        assert!((table_ms - ping_ms).abs() < 1.0, "{a} to {b}: {table_ms}");
    }
}

#[test]
fn a_clouds_table_has_every_pair_and_no_diagonal() {
    for matrix in [Cloud::Aws, Cloud::Gcp, Cloud::Azure].map(Cloud::matrix) {
        let regions = 0..matrix.places.len();
        assert!(regions.len() >= 24);
        assert!(
            regions
                .clone()
                .all(|a| regions.clone().all(|b| matrix.rtt(a, b).is_some() == (a != b)))
        );
    }
}

//! Which figures a matrix or a cloud gives, and which sources are credited.

use super::resolved::assert_repeats;
use super::*;

const ZONES: &str = ",east/a,East / B,east/c\neast/a,,4,6\neast/b,,,5\n";
const REGIONS: &str = ",east,west\neast,,60\n";
const EAST: &str = "regions: [east]\nnetwork: {matrix: m.csv}";
const CLOUD: &str = "cloud: gcp\nregions: [us-east1, us-west1]\n";

/// Loads a profile that lies beside `m.csv`.
fn beside(csv: &str, yaml: &str) -> Result<Plan, String> {
    let folder = tempfile::tempdir().unwrap();
    let profile = folder.path().join("p.yaml");
    std::fs::write(folder.path().join("m.csv"), csv).unwrap();
    std::fs::write(&profile, yaml).unwrap();
    let plan = crate::profile::load(profile.to_str().unwrap(), &Overrides::default());
    plan.inspect(assert_repeats).map_err(|error| error.message)
}

/// In milliseconds, for each pair of hosts in order.
#[track_caller]
fn rtts(csv: &str, yaml: &str) -> Vec<u128> {
    let topology = beside(csv, yaml).unwrap().cells.remove(0).cell.topology;
    topology.pairs().map(|(a, b)| topology.rtt(a, b).as_millis()).collect()
}

#[test]
fn a_matrix_may_name_zones() {
    assert_eq!(rtts(ZONES, EAST), [4, 6, 0, 5, 4, 6]);
    assert_eq!(beside(ZONES, EAST).unwrap().sources, ["The matrix in m.csv"]);
}

#[test]
fn a_zone_matrix_comes_after_links_and_before_same_region() {
    let yaml = "regions: {east: [a, b, c, d]}\nplacements: {p: [east/a, east/b, east/c, east/d]}
network: {matrix: m.csv, same_region: {rtt: 2ms}, links: [{between: [east/a, east/c], rtt: 9ms}]}";
    assert_eq!(rtts(ZONES, yaml)[..3], [4, 9, 2]);
    let amended = beside(ZONES, &EAST.replace('}', ", same_region: {loss: 1%}}")).unwrap();
    let link = &amended.cells[0].cell.topology.links[0][1];
    assert_eq!((link.delay.median(), link.loss), (ms(2), 0.01));
}

#[test]
fn the_most_specific_names_of_a_matrix_win() {
    let csv = ",east,east/a,east/b,west\neast,,,,60\neast/a,,,3,50\n";
    let yaml = "regions: [east, west]\nnetwork: {matrix: m.csv}\n";
    // n1 is in east/a, n2 in west/a and n3 in east/b.
    assert_eq!(rtts(csv, &format!("{yaml}clients: east")), [50, 3, 1, 60, 60, 1]);
    let only_zones = ",east/a,east/b,west/a\neast/a,,3,50\neast/b,,,54\n";
    assert_eq!(rtts(only_zones, &format!("{yaml}clients: east")), [50, 3, 1, 54, 52, 1]);
}

#[test]
fn a_source_with_no_figure_is_refused_with_the_cause() {
    let linked = "links: [{between: [east, west], rtt: 5ms}]";
    for (csv, yaml, words) in [
        (REGIONS, EAST, "the profile has one region"),
        (&ZONES.replace('/', "-").replace("East - B", "east-b"), EAST, "names such as `east/a`"),
        (ZONES, "regions: {east: [x]}\nnetwork: {matrix: m.csv}", "such as east/a, East / B"),
        (&ZONES.replace("east/c", "east/d"), EAST, "none between east/a and east/c"),
        (&ZONES.replace(",5", ","), EAST, "none between east/b and east/c"),
        (ZONES, "regions: [eats]\nnetwork: {matrix: m.csv}", "did you mean `east`?"),
        (
            REGIONS,
            &format!("regions: [east, west]\nnetwork: {{matrix: m.csv, {linked}}}"),
            "network.matrix: `m.csv` gives no round trip, since `links`",
        ),
        ("", "cloud: aws\nregions: [us-east-1]", "cloud: `aws` gives no round trip"),
        ("", &format!("cloud: aws\nregions: [east, west]\nnetwork: {{{linked}}}"), "`east`"),
        ("", "regions: [east]\nnetwork: {source: our pings}", "network.source: the profile gives"),
        (
            "",
            &format!("{CLOUD}network: {{other: {{rtt: 9ms}}}}\nsweep: {{cloud: [gcp, azure]}}"),
            "`azure` gives no round trip",
        ),
    ] {
        let error = beside(csv, yaml).map(drop).expect_err(yaml);
        assert!(error.contains(words), "{yaml}\ngave: {error}");
    }
}

#[test]
fn a_source_is_credited_only_if_a_cell_has_its_figures() {
    let own = "regions: [a, b]\nnetwork: {source: pings, other: {rtt: 9ms}}\nclients: a\n";
    for (yaml, credits) in [
        (CLOUD.to_owned(), 1),
        (format!("{CLOUD}sizes: 1"), 0),
        (format!("{CLOUD}network: none"), 0),
        (format!("{CLOUD}sweep: {{regions: [[us-east1], [us-east1, us-west1]]}}"), 1),
        (own.to_owned(), 1),
        (format!("{own}sizes: 1"), 0),
    ] {
        assert_eq!(beside("", &yaml).unwrap().sources.len(), credits, "{yaml}");
    }
}

#[test]
fn clients_may_be_in_a_region_with_no_node() {
    let yaml = "regions: [east]\nsizes: 2\nclients: West\n";
    for network in
        ["{matrix: m.csv}", "{other: {rtt: 60ms}}", "{links: [{between: [east, west], rtt: 60ms}]}"]
    {
        assert_eq!(rtts(REGIONS, &format!("{yaml}network: {network}")), [1, 60, 60], "{network}");
    }
    let far = beside("", &format!("{CLOUD}sizes: 5\nclients: asia-east1/b")).unwrap();
    let topology = &far.cells[0].cell.topology;
    assert!(topology.nodes.iter().all(|node| node.place.region.starts_with("us-")));
    assert_eq!(topology.clients[0].place.to_string(), "asia-east1/b");
}

#[test]
fn links_and_faults_may_name_a_region_that_one_case_has_clients_in() {
    let more = "    - {between: [asia, east], rtt: 170ms}\nsizes: 1
cases: {near: {}, far: {clients: asia, faults: [{isolate: asia}]}}";
    let slowest = cells(more).into_iter().map(|cell| cell.topology.slowest_rtt());
    assert!(slowest.eq([ms(0), ms(170)]));
}

#[test]
fn other_does_not_serve_a_misspelt_region_of_clients() {
    let other = "network: {other: {rtt: 9ms}}";
    for (regions, typed, meant) in [
        ("regions: [east, frankfurt]", "eats", "east"),
        ("regions: [east, frankfurt]", "east-a", "east"),
        ("regions: [east, frankfurt]", "Frnakfrut/a", "frankfurt"),
        (CLOUD, "asiaeast1", "asia-east1"),
    ] {
        let error = beside("", &format!("{regions}\n{other}\nclients: {typed}")).unwrap_err();
        assert!(error.contains(&format!("did you mean `{meant}`?")), "{error}");
    }
    assert_eq!(rtts("", &format!("regions: [a]\nsizes: 1\n{other}\nclients: b")), [9]);
    let unlinked = beside("", "regions: [east]\nclients: asia").unwrap_err();
    assert!(unlinked.contains("clients.asia: unknown region `asia`"), "{unlinked}");
}

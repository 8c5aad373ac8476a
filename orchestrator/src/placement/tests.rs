//! The search against brute force, and against `predict`.

use std::fmt::Write;

use proptest::prelude::*;
use proptest::sample::subsequence;
use quorumbox_model::predict;

use super::*;
use crate::profile::{Overrides, load_text};

const REGIONS: usize = 5;

fn criteria(matrix: Matrix) -> Criteria {
    Criteria {
        candidates: (0..matrix.places.len()).collect(),
        matrix,
        cloud: None,
        clients: vec![(0, 0.7), (1, 0.3)],
        required: Vec::new(),
        sizes: vec![3, 5],
        survive: FailureDomain::Region,
        objective: Objective::Mean,
        reads: 0.0,
        read_mode: ReadMode::ReadIndex,
        fsync: Duration::from_millis(1),
        max_write: None,
        availabilities: Availabilities::default(),
    }
}

/// Coarse figures make ties common, and some are below the round trip within a region.
fn matrices() -> impl Strategy<Value = Matrix> {
    let rtt = prop_oneof![Just(0.5), (1..12).prop_map(|tens| f64::from(tens) * 10.0)];
    prop::collection::vec(rtt, REGIONS * REGIONS).prop_map(|rtts| {
        let mut csv = ",r0,r1,r2,r3,r4".to_owned();
        for row in 0..REGIONS {
            write!(csv, "\nr{row}").unwrap();
            rtts[row * REGIONS..][..row].iter().for_each(|rtt| write!(csv, ",{rtt}").unwrap());
        }
        Matrix::parse(&csv, "test").unwrap()
    })
}

prop_compose! {
    fn demands()(
        matrix in matrices(),
        candidates in subsequence(Vec::from_iter(0..REGIONS), 1..=REGIONS),
        required in 0..3usize,
        sizes in subsequence(Vec::from_iter(2..=7), 1..=2),
        survive in prop::sample::select(vec![FailureDomain::Node, FailureDomain::Zone, FailureDomain::Region]),
        objective in prop::sample::select(vec![Objective::Mean, Objective::Worst]),
        reads in prop::sample::select(vec![0.0, 0.9]),
        max_write in prop::option::of((20..200u64).prop_map(Duration::from_millis)),
    ) -> Criteria {
        let required = candidates.iter().rev().copied().take(required).collect();
        let read_mode = ReadMode::Lease;
        Criteria { candidates, required, sizes, survive, objective, reads, read_mode, max_write, ..criteria(matrix) }
    }
}

/// Every placement that survives, with every leader, each assessed the slow way.
fn brute_force(criteria: &Criteria) -> Vec<Placement> {
    let mut all = Vec::new();
    for &size in &criteria.sizes {
        let mut placements: Vec<Vec<usize>> =
            criteria.candidates.iter().map(|&leader| vec![leader]).collect();
        for _ in 1..size {
            let grown = placements.iter().flat_map(|nodes| {
                let next =
                    criteria.candidates.iter().filter(|&region| nodes[1..].last() <= Some(region));
                next.map(|&region| [&nodes[..], &[region]].concat())
            });
            placements = grown.collect();
        }
        placements.retain(|nodes| {
            let in_region = |region: &usize| nodes.iter().filter(|&node| node == region).count();
            let fullest = nodes.iter().map(in_region).max().unwrap();
            let lost = [1, fullest.div_ceil(3), fullest][criteria.survive as usize];
            size - lost > size / 2 && criteria.required.iter().all(|region| nodes.contains(region))
        });
        all.extend(placements.iter().map(|nodes| assess::assess(criteria, nodes)));
    }
    all.sort_by(Placement::rank);
    all
}

fn slowest(placement: &Placement) -> f64 {
    placement.clients.iter().map(|client| client.worst_case.write_ms).fold(0.0, f64::max)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, ..ProptestConfig::default() })]

    #[test]
    fn the_search_agrees_with_brute_force(criteria in demands()) {
        let all = brute_force(&criteria);
        let Ok(advice) = criteria.advise(usize::MAX) else {
            prop_assert!(all.is_empty());
            return Ok(());
        };
        let limit = criteria.max_write.map_or(f64::MAX, millis);
        let within: Vec<_> = all.iter().filter(|placement| slowest(placement) <= limit).collect();
        prop_assert!(advice.placements.iter().all(|placement| slowest(placement) <= limit));
        for other in &within {
            let as_good = |found: &Placement| {
                (found.regions.len(), &found.leader) == (other.regions.len(), &other.leader)
                    && found.score_ms <= other.score_ms
                    && found.after_failure_ms <= other.after_failure_ms
            };
            prop_assert!(advice.placements.iter().any(as_good), "{other:?} was missed");
        }
        match (within.first(), &advice.nearest) {
            (Some(best), None) => prop_assert!(best.rank(&advice.placements[0]).is_eq()),
            (None, Some(nearest)) => prop_assert!(all.iter().all(|it| slowest(it) >= slowest(nearest))),
            _ => prop_assert!(false, "the nearest miss is given exactly when nothing qualifies"),
        }
    }

    #[test]
    fn the_saved_profile_predicts_the_same_figures(criteria in demands()) {
        let advice = criteria.advise(3).ok().filter(|advice| advice.nearest.is_none());
        let Some(advice) = advice else { return Ok(()) };
        let plan = load_text("plan", &advice.profile(3), &Overrides::default()).unwrap();
        prop_assert_eq!(plan.cells.len(), advice.shortlist(3).len());
        for (planned, (_, placement)) in plan.cells.iter().zip(advice.shortlist(3)) {
            let cell = predict::cell(planned, &predict::Observed::default());
            prop_assert!((cell.ideal_ms.unwrap() - placement.write_ms).abs() < 1e-5);
            prop_assert_eq!((&cell.survives.unwrap(), cell.availability), (&placement.survives, Some(placement.availability)));
        }
    }
}

#[test]
fn a_worst_case_names_the_failure_and_the_leader() {
    let matrix = Matrix::parse(",a,b,c\na,,10,50\nb,,,70", "test").unwrap();
    let criteria = Criteria { sizes: vec![3], ..criteria(matrix) };
    let best = &criteria.advise(1).unwrap().placements[0];
    assert_eq!((best.leader.as_str(), best.write_ms), ("a", 14.7));
    let worst = &best.clients[1].worst_case;
    assert_eq!((worst.write_ms, worst.lost.as_str(), worst.leader.as_str()), (141.0, "a", "c"));
}

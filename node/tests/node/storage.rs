//! Recovery: a crash loses only unacknowledged writes, and damage is never mistaken for a crash.

use std::collections::BTreeMap;

use proptest::prelude::{prop_assert, proptest};
use quorumbox_node::storage::JournalConfig;
use quorumbox_node::storage::*;
use quorumbox_node::{Key, Rng, Time, Value};
use rand::{RngExt, SeedableRng};

use crate::toy::{CLIENT, put, recover, turn};

const LOG: FileName = FileName::Log(1);
const SMALL: JournalConfig =
    JournalConfig { checkpoint_bytes: 200, checkpoint_multiple: 1, piece_bytes: 30 };

/// Writes one record a batch, over twenty keys, and lets every job finish.
fn fill(store: &mut impl Store, config: JournalConfig, writes: u64) {
    let mut host = recover(1, store, config).unwrap();
    for id in 0..writes {
        host.receive(Time::ZERO, CLIENT, put(id, format!("k{}", id % 20), format!("v{id}")));
        while let jobs @ [_, ..] = &turn(&mut host, Time::ZERO).1[..] {
            for job in jobs {
                job.apply(store, Durability::Sync).unwrap();
                host.disk_done(Time::ZERO, job.lane());
            }
        }
    }
}

fn filled(config: JournalConfig, writes: u64) -> MemoryStore {
    let mut store = MemoryStore::new();
    fill(&mut store, config, writes);
    store
}

fn contents(store: &mut impl Store) -> Result<BTreeMap<Key, Value>, StorageError> {
    recover(1, store, SMALL).map(|host| host.protocol().map.clone())
}

/// Write `n` puts `n` under key `n % 8`. Returns how many crashes met a checkpoint being written.
fn crash_repeatedly(seed: u64) -> usize {
    let (mut rng, mut store) = (Rng::seed_from_u64(seed), MemoryStore::new());
    let entry = |n: u64| (Key::from(vec![n as u8 % 8]), Value::from(n.to_be_bytes().to_vec()));
    let (mut acknowledged, mut written, mut mid_checkpoint) = (0, 0, 0);
    for _ in 0..12 {
        let mut host = recover(1, &mut store, SMALL).unwrap();
        let map = &host.protocol().map;
        let newest = map.values().map(|v| u64::from_be_bytes(v[..].try_into().unwrap())).max();
        let kept = newest.unwrap_or(0);
        assert!((acknowledged..=written).contains(&kept), "seed {seed}");
        assert_eq!(*map, (1..=kept).map(entry).collect(), "seed {seed}");
        (acknowledged, written) = (kept, kept);
        let mut in_flight: Vec<Job> = Vec::new();
        for _ in 0..rng.random_range(0..80) {
            if in_flight.is_empty() || rng.random_bool(0.4) {
                written += 1;
                let (key, value) = entry(written);
                host.receive(Time::ZERO, CLIENT, put(written, key, value));
            } else {
                let job = in_flight.swap_remove(rng.random_range(0..in_flight.len()));
                job.apply(&mut store, Durability::Sync).unwrap();
                host.disk_done(Time::ZERO, job.lane());
            }
            let (answered, jobs) = turn(&mut host, Time::ZERO);
            acknowledged = answered.into_iter().fold(acknowledged, u64::max);
            in_flight.extend(jobs);
        }
        mid_checkpoint += in_flight.iter().filter(|job| job.lane() == Lane::Checkpoint).count();
        in_flight.iter().for_each(|job| job.tear(&mut store, &mut rng));
    }
    mid_checkpoint
}

#[test]
fn any_crash_keeps_a_prefix_with_every_acknowledged_write() {
    assert!((0..400).map(crash_repeatedly).sum::<usize>() > 400);
}

#[test]
fn a_flipped_bit_is_damage_unless_it_is_in_the_last_write() {
    let whole = filled(JournalConfig::default(), 4);
    let starts: Vec<usize> =
        (0..4).map(|n| filled(JournalConfig::default(), n).files[&LOG].len()).collect();
    for bit in 0..8 * whole.files[&LOG].len() {
        let mut store = whole.clone();
        store.files.get_mut(&LOG).unwrap()[bit / 8] ^= 1 << (bit % 8);
        let flipped = store.clone();
        let start = starts.iter().copied().rfind(|&start| start <= bit / 8).unwrap_or(0);
        match contents(&mut store) {
            Ok(map) => assert_eq!((start, map.len()), (starts[3], 3)),
            Err(error) => {
                let expected = format!("log-00000001 is damaged at byte {start}:");
                assert!(start < starts[3] && error.to_string().starts_with(&expected), "{error}");
                assert_eq!(store, flipped, "a refused store is left as it was");
            }
        }
    }
}

#[test]
fn a_checkpoint_has_no_tail_to_tear() {
    let whole = filled(SMALL, 100);
    let (&checkpoint, bytes) = whole.files.first_key_value().unwrap();
    assert!(matches!(checkpoint, FileName::Checkpoint(_)));
    for length in 0..bytes.len() {
        let mut store = whole.clone();
        store.truncate(checkpoint, length as u64).unwrap();
        assert!(matches!(contents(&mut store), Err(StorageError::Damaged { .. })));
    }
}

#[test]
fn a_lost_file_is_noticed() {
    let whole = filled(SMALL, 100);
    for &file in whole.files.keys().take(2) {
        let mut store = whole.clone();
        store.remove(file).unwrap();
        assert!(matches!(contents(&mut store), Err(StorageError::Missing { .. })));
    }
}

#[test]
fn a_file_with_an_impossible_number_is_refused() {
    for file in [FileName::Log(u64::MAX), FileName::Checkpoint(0)] {
        let mut store = filled(SMALL, 0);
        store.files.insert(file, store.files[&LOG].clone());
        assert!(contents(&mut store).unwrap_err().to_string().contains("out of range"));
    }
}

#[test]
fn a_newer_format_is_refused() {
    let mut store = filled(JournalConfig::default(), 1);
    let header = b"quorumbx\x02\0\0\0";
    store.write(LOG, 0, &[&header[..], &crc32fast::hash(header).to_le_bytes()].concat()).unwrap();
    assert!(matches!(contents(&mut store), Err(StorageError::NewerFormat { found: 2, .. })));
}

#[test]
fn a_log_stored_in_a_value_does_not_make_a_tear_look_like_damage() {
    let mut store = MemoryStore::new();
    let mut host = recover(1, &mut store, JournalConfig::default()).unwrap();
    host.receive(
        Time::ZERO,
        CLIENT,
        put(0, "k", filled(JournalConfig::default(), 9).files[&LOG].clone()),
    );
    turn(&mut host, Time::ZERO).1[0].apply(&mut store, Durability::Sync).unwrap();
    store.write(LOG, 16, &[0; 16]).unwrap();
    assert!(contents(&mut store).unwrap().is_empty());
}

#[test]
fn the_store_grows_with_the_state_and_not_with_the_writes() {
    let bytes: usize = filled(SMALL, 5000).files.values().map(Vec::len).sum();
    assert!(bytes < 1500, "{bytes}");
}

#[test]
fn real_files_hold_what_memory_does_and_can_be_rewritten() {
    let folder = tempfile::tempdir().unwrap();
    let mut store = FileStore::open(folder.path().join("new/n1")).unwrap();
    fill(&mut store, SMALL, 30);
    assert_eq!(contents(&mut store.clone()).unwrap(), contents(&mut filled(SMALL, 30)).unwrap());

    let mut records: Vec<(Key, Value)> = read_records(&store).unwrap();
    records.truncate(3);
    rewrite_records(&mut store, &records).unwrap();
    assert_eq!(contents(&mut store).unwrap(), records.into_iter().collect());
}

#[test]
fn a_removed_file_gives_its_space_back_unless_it_has_another_name() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, backup) = (FileStore::open(&folder).unwrap(), folder.path().join("backup"));
    let unlinked = FileName::Log(2);
    [LOG, unlinked].into_iter().for_each(|file| store.write(file, 1 << 20, b"x").unwrap());
    std::fs::hard_link(store.path(LOG), &backup).unwrap();
    let watched = std::fs::File::open(store.path(unlinked)).unwrap();
    [LOG, unlinked].into_iter().for_each(|file| store.remove(file).unwrap());
    let emptied = |_| {
        std::thread::sleep(std::time::Duration::from_millis(1));
        watched.metadata().unwrap().len() == 0
    };
    assert!((0..60_000).any(emptied));
    assert_eq!(backup.metadata().unwrap().len(), (1 << 20) + 1);
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn garbage_anywhere_gives_an_error_or_loses_only_the_end_of_the_log(
        writes in 0..60u64, file in 0..4usize, at in 0..400u64, garbage: Vec<u8>,
    ) {
        let mut store = filled(SMALL, writes);
        let original: Vec<(Key, Value)> = read_records(&store).unwrap();
        let files = store.list().unwrap();
        store.write(files[file % files.len()], at, &garbage).unwrap();
        if let Ok(records) = read_records::<(Key, Value)>(&store) {
            prop_assert!(original.starts_with(&records));
        }
    }
}

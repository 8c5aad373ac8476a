//! openraft on a single-threaded runtime. Its nodes call each other directly.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Debug;
use std::io;
use std::ops::{Bound, RangeBounds};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use anyhow::Result;
use futures_util::{Stream, TryStreamExt};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, RaftNetworkFactory, RaftNetworkV2};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, VoteRequest, VoteResponse, WriteOption,
};
use openraft::storage::{
    EntryResponder, IOFlushed, LogState, RaftLogReader, RaftLogStorage, RaftSnapshotBuilder,
    RaftStateMachine,
};
use openraft::type_config::alias::{
    EntryOf, LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf, VoteOf,
};
use openraft::{BasicNode, Config, EntryPayload, ServerState, SnapshotPolicy};
use tokio::runtime::{Builder, Runtime};

use crate::workload::{Store, Workload, Write};
use crate::{Cluster, RETAINED_ENTRIES};

openraft::declare_raft_types!(Types: D = Write, R = ());

type Raft = openraft::Raft<Types, Shared<Machine>>;
type Snapshot = SnapshotOf<Types, Store>;

pub struct Nodes {
    leader: Raft,
    runtime: Runtime,
}

impl Cluster for Nodes {
    fn start() -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_time().build()?;
        let config = Arc::new(Config {
            max_payload_entries: 1024,
            snapshot_policy: SnapshotPolicy::LogsSinceLast(RETAINED_ENTRIES),
            max_in_snapshot_log_to_keep: RETAINED_ENTRIES,
            enable_elect: false,
            ..Config::default()
        });
        let leader = runtime.block_on(async {
            let (network, mut nodes) = (Network::default(), Vec::new());
            for id in 0..3 {
                let (log, machine) = (Shared::<Log>::default(), Shared::default());
                nodes.push(Raft::new(id, config.clone(), network.clone(), log, machine).await?);
            }
            let leader = network.0.get_or_init(|| nodes)[0].clone();
            let members: BTreeMap<_, _> = (0..3).map(|id| (id, BasicNode::default())).collect();
            leader.initialize(members).await?;
            leader.wait(Some(Duration::from_secs(5))).state(ServerState::Leader, "start").await?;
            anyhow::Ok(leader)
        })?;
        Ok(Self { leader, runtime })
    }

    fn write(&mut self, workload: &mut Workload, batches: usize) -> Result<usize> {
        self.runtime.block_on(async {
            let mut answered = 0;
            for _ in 0..batches {
                let batch = workload.next_batch();
                let mut answers =
                    self.leader.client_write_many(batch, WriteOption::default()).await?;
                while let Some(answer) = answers.try_next().await? {
                    answered += usize::from(answer.is_ok());
                }
            }
            Ok(answered)
        })
    }
}

#[derive(Clone, Default)]
struct Network(Arc<OnceLock<Vec<Raft>>>);

struct Link(Raft);

impl RaftNetworkFactory<Types> for Network {
    type Network = Link;

    async fn new_client(&mut self, target: u64, _: &BasicNode) -> Link {
        Link(self.0.get().expect("all nodes have started")[target as usize].clone())
    }
}

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = Store;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        Ok(self.0.append_entries(request).await.map_err(|error| Unreachable::new(&error))?)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.0.vote(request).await.map_err(|error| Unreachable::new(&error))?)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: Snapshot,
        _: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let installed = self.0.install_full_snapshot(vote, snapshot).await;
        Ok(installed.map_err(|error| Unreachable::new(&error))?)
    }
}

#[derive(Default)]
struct Shared<T>(Arc<Mutex<T>>);

impl<T> Shared<T> {
    fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().expect("no holder panics")
    }
}

#[derive(Default)]
struct Log {
    vote: Option<VoteOf<Types>>,
    purged: Option<LogIdOf<Types>>,
    entries: VecDeque<EntryOf<Types>>,
}

impl Log {
    /// How many entries come before `index`.
    fn before(&self, index: u64) -> usize {
        let first = self.entries.front().map_or(0, |entry| entry.log_id.index);
        (index.saturating_sub(first) as usize).min(self.entries.len())
    }
}

impl RaftLogReader<Types> for Shared<Log> {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        let log = self.lock();
        let start = match range.start_bound() {
            Bound::Included(&index) | Bound::Excluded(&index) => log.before(index),
            Bound::Unbounded => 0,
        };
        let within = |entry: &&EntryOf<Types>| range.contains(&entry.log_id.index);
        let from = log.entries.range(start..).skip_while(|entry| !within(entry));
        Ok(from.take_while(within).cloned().collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.lock().vote)
    }
}

impl RaftLogStorage<Types> for Shared<Log> {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let log = self.lock();
        let last_log_id = log.entries.back().map(|entry| entry.log_id).or(log.purged);
        Ok(LogState { last_purged_log_id: log.purged, last_log_id })
    }

    async fn get_log_reader(&mut self) -> Self {
        Self(self.0.clone())
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.lock().vote = Some(*vote);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>> + Send,
    {
        self.lock().entries.extend(entries);
        flushed.io_completed(Ok(()));
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        let mut log = self.lock();
        let kept = last.map_or(0, |last| log.before(last.index + 1));
        log.entries.truncate(kept);
        Ok(())
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        let mut log = self.lock();
        let count = log.before(last.index + 1);
        log.entries.drain(..count);
        log.purged = Some(last);
        Ok(())
    }
}

#[derive(Default)]
struct Machine {
    applied: Option<LogIdOf<Types>>,
    members: StoredMembershipOf<Types>,
    store: Store,
    snapshot: Option<Snapshot>,
}

impl RaftSnapshotBuilder<Types> for Shared<Machine> {
    type SnapshotData = Store;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let mut machine = self.lock();
        let meta = SnapshotMetaOf::<Types> {
            last_log_id: machine.applied,
            last_membership: machine.members.clone(),
        };
        let snapshot = Snapshot { meta, snapshot: machine.store.clone() };
        Ok(machine.snapshot.insert(snapshot).clone())
    }
}

impl RaftStateMachine<Types> for Shared<Machine> {
    type SnapshotData = Store;
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let machine = self.lock();
        Ok((machine.applied, machine.members.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let mut machine = self.lock();
            machine.applied = Some(entry.log_id);
            match entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Normal(write) => machine.store.apply(write),
                EntryPayload::Membership(members) => {
                    machine.members = StoredMembershipOf::<Types>::new(machine.applied, members);
                }
            }
            if let Some(responder) = responder {
                responder.send(());
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        Self(self.0.clone())
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMetaOf<Types>,
        store: Store,
    ) -> io::Result<()> {
        let snapshot = Some(Snapshot { meta: meta.clone(), snapshot: store.clone() });
        let (applied, members) = (meta.last_log_id, meta.last_membership.clone());
        *self.lock() = Machine { applied, members, store, snapshot };
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.lock().snapshot.clone())
    }
}

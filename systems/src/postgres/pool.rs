//! The load's operations as SQL. A connection commits one statement at a time, so each client site
//! has a pool of them.

use std::cell::RefCell;
use std::time::Duration;

use futures_util::future::{join_all, try_join3};
use quorumbox_model::cell::{Cell, Load};
use quorumbox_model::ideal::{Medians, Quantiles};
use quorumbox_model::results::Availabilities;
use quorumbox_model::settings::{Checked, ensure};
use quorumbox_node::client::Answer;
use quorumbox_node::{Key, Operation, Outcome, Reason, Value};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::{Client, Error, Row, Statement};

use super::connection::{Connection, Route};
use super::ideal::{first_primary, ideal};
use super::settings::Postgres;
use crate::server::Failure;

/// Each connection is a process. This bounds those of all sites together.
const MAX_CONNECTIONS: usize = 512;
/// A pool has twice the connections that its load keeps busy on average, and these for bursts.
const SPARE_CONNECTIONS: usize = 16;

/// It is no superuser, so it cannot take the connections that are reserved for Patroni.
const USER: &str = "quorumbox";
/// A null value is an absent key. So a delete, or a cas that does not match, is a commit like any
/// other, which a primary that has lost its standby cannot acknowledge.
pub(super) const SCHEMA: &str = "
    SET LOCAL synchronous_commit = local;
    CREATE TABLE IF NOT EXISTS kv (key bytea PRIMARY KEY, value bytea, previous bytea);
    DO $$ BEGIN CREATE USER quorumbox; EXCEPTION WHEN duplicate_object THEN END $$;
    GRANT ALL ON kv TO quorumbox";
const GET: &str = "SELECT (SELECT value FROM kv WHERE key = $1), pg_is_in_recovery()";
const PUT: &str = "
    INSERT INTO kv VALUES ($1, $2)
    ON CONFLICT (key) DO UPDATE SET value = $2, previous = NULL";
const CAS: &str = "
    INSERT INTO kv VALUES ($1, CASE WHEN $2::bytea IS NULL THEN $3::bytea END)
    ON CONFLICT (key) DO UPDATE SET
        value = CASE WHEN kv.value IS NOT DISTINCT FROM $2 THEN $3 ELSE kv.value END,
        previous = kv.value
    RETURNING previous";
/// A backend's first write loads its catalogue caches.
const WARM_UP: &str = "BEGIN; INSERT INTO kv VALUES ('') ON CONFLICT (key) DO NOTHING; ROLLBACK";

/// By site: the connections that its load keeps busy, if every operation takes an ideal write's time.
fn busy(postgres: &Postgres, cell: &Cell) -> Vec<f64> {
    let medians = Medians::new(cell, &[], &mut Quantiles::default());
    let write_ms =
        ideal(postgres, &medians, first_primary(cell), Availabilities::default()).write_ms;
    let in_flight = |write_ms| match cell.workload.load {
        Load::Open { per_second, .. } => per_second * write_ms / 1e3,
        Load::Closed { in_flight } => in_flight as f64,
    };
    let sites = cell.topology.clients.iter().zip(write_ms);
    sites.map(|(site, write_ms)| site.share * in_flight(write_ms)).collect()
}

/// By site.
pub(super) fn sizes(postgres: &Postgres, cell: &Cell) -> Vec<usize> {
    let busy = busy(postgres, cell);
    let headroom = if cell.workload.rate().is_some() { 2.0 } else { 1.0 };
    let scale = (MAX_CONNECTIONS as f64 / busy.iter().sum::<f64>()).min(headroom);
    busy.iter().map(|busy| (busy * scale).ceil() as usize + SPARE_CONNECTIONS).collect()
}

/// An open loop that queued for connections would measure the pool, and not the cluster.
pub(super) fn check(postgres: &Postgres, cell: &Cell) -> Checked<()> {
    let Some(rate) = cell.workload.rate() else { return Ok(()) };
    let needed = 2.0 * busy(postgres, cell).iter().sum::<f64>();
    ensure!(
        needed <= MAX_CONNECTIONS as f64,
        at "workload.rate",
        "PostgreSQL would need {needed:.0} connections for this, above the limit of {MAX_CONNECTIONS}; write at most {}",
        (rate * MAX_CONNECTIONS as f64 / needed).floor()
    );
    Ok(())
}

pub(super) struct Pool {
    route: Route,
    idle: RefCell<Vec<Session>>,
    free: Semaphore,
    /// How long an operation waits for a connection.
    patience: Duration,
}

struct Session {
    connection: Connection,
    statements: Statements,
}

struct Statements {
    get: Statement,
    put: Statement,
    cas: Statement,
}

impl Pool {
    pub(super) fn new(route: Route, size: usize, patience: Duration) -> Self {
        Self { route, idle: RefCell::default(), free: Semaphore::new(size), patience }
    }

    /// Opens all its connections ahead of the load.
    pub(super) async fn warm_up(&self) {
        let open = async |_| {
            let mut session = self.open().await?;
            session
                .connection
                .run(async |client| client.batch_execute(WARM_UP).await)
                .await?
                .ok()?;
            Some(session)
        };
        let sessions = join_all((0..self.free.available_permits()).map(open)).await;
        self.idle.borrow_mut().extend(sessions.into_iter().flatten());
    }

    async fn open(&self) -> Option<Session> {
        let mut connection = Connection::open(&self.route, USER).await?;
        let prepare = async |client: &Client| {
            try_join3(client.prepare(GET), client.prepare(PUT), client.prepare(CAS)).await
        };
        let (get, put, cas) = connection.run(prepare).await?.ok()?;
        Some(Session { connection, statements: Statements { get, put, cas } })
    }

    fn take_idle(&self) -> Option<Session> {
        let mut idle = self.idle.borrow_mut();
        while idle.pop_if(|session| session.connection.is_closed()).is_some() {}
        idle.pop()
    }

    pub(super) async fn execute(&self, key: Key, operation: Operation) -> Result<Answer, Failure> {
        let acquire = async {
            let permit = self.free.acquire().await.ok()?;
            match self.take_idle() {
                Some(session) => Some((permit, session)),
                None => Some((permit, self.open().await?)),
            }
        };
        let acquired = timeout(self.patience, acquire).await.ok().flatten();
        let (_permit, mut session) = acquired.ok_or(Failure::NotSent)?;
        let statements = &session.statements;
        let work = async |client: &Client| statements.execute(client, &key, &operation).await;
        let result = session.connection.run(work).await;
        let answer = result.and_then(|result| result.map_or_else(|error| classify(&error), Some));
        match answer {
            Some(_) => self.idle.borrow_mut().push(session),
            // After a silent death, each of the others would cost an operation to find out.
            None => self.idle.borrow_mut().clear(),
        }
        answer.ok_or(Failure::Lost)
    }
}

impl Statements {
    async fn execute(
        &self,
        client: &Client,
        key: &[u8],
        operation: &Operation,
    ) -> Result<Answer, Error> {
        let value_in =
            |row: &Row| row.try_get::<_, Option<&[u8]>>(0).map(|it| it.map(Value::copy_from_slice));
        let put = async |value: Option<&[u8]>| client.execute(&self.put, &[&key, &value]).await;
        Ok(Answer::Done(match operation {
            Operation::Get => {
                let row = client.query_one(&self.get, &[&key]).await?;
                if row.try_get(1)? {
                    return Ok(Answer::Refused(Reason::NoLeader));
                }
                Outcome::Read(value_in(&row)?)
            }
            Operation::Put(value) => put(Some(value)).await.map(|_| Outcome::Written)?,
            Operation::Delete => put(None).await.map(|_| Outcome::Written)?,
            Operation::Cas { expect, value } => {
                let (old, new) = (expect.as_deref(), &value[..]);
                let found = value_in(&client.query_one(&self.cas, &[&key, &old, &new]).await?)?;
                if found == *expect { Outcome::Written } else { Outcome::Mismatch(found) }
            }
        }))
    }
}

/// `None` if the connection has ended. A FATAL error can come after the local commit.
fn classify(error: &Error) -> Option<Answer> {
    let error = error.as_db_error().filter(|it| it.parsed_severity() == Some(Severity::Error))?;
    Some(match *error.code() {
        SqlState::READ_ONLY_SQL_TRANSACTION => Answer::Refused(Reason::NoLeader),
        _ => Answer::Abandoned(Reason::Server),
    })
}

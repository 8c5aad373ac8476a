//! Both ends of the control socket. Each connection carries one JSON request and one JSON response,
//! each ended by closing the stream.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::geteuid;
use quorumbox_engine::experiment::{ControlRequest, ControlResponse};
use quorumbox_model::cell::Cell;
use quorumbox_model::exit::Error;
use quorumbox_model::system::System;
use quorumbox_netem::Namespaces;
use quorumbox_node::NodeId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::cluster_dir::{self, ClusterDir, ClusterName};

/// Further connections wait in the socket's backlog.
const MAX_CONNECTIONS: usize = 256;
const MAX_REQUEST_BYTES: u64 = 16 << 20;
/// An accept error, such as running out of descriptors, persists and must not cause a busy loop.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);
const READ_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub(super) enum SocketRequest {
    Layout,
    Adopt { site: usize, pid: u32 },
    Control(Box<ControlRequest>),
    Down,
}

/// What another process needs to know about a running cluster.
#[derive(Serialize, Deserialize)]
pub struct Layout {
    pub cell: Cell,
    #[serde(with = "quorumbox_systems::stored")]
    pub system: Arc<dyn System>,
    /// False for a server with no adapter.
    pub takes_operations: bool,
    /// Why a `power_loss` cannot be injected, if it cannot.
    pub power_loss_refusal: Option<String>,
    /// By client site.
    pub access: Vec<Access>,
    /// The process id of each node that is alive.
    pub processes: Vec<(NodeId, u32)>,
}

#[derive(Serialize, Deserialize)]
pub struct Access {
    pub namespaces: Option<Namespaces>,
    /// By node.
    pub endpoints: Vec<SocketAddr>,
}

/// Sends back the JSON of a [`Layout`] or a [`ControlResponse`], whichever the request asks for.
pub(super) type Responder = oneshot::Sender<Vec<u8>>;

/// Accepts connections for as long as the current runtime lives.
pub(super) fn open(dir: &ClusterDir) -> io::Result<mpsc::Receiver<(SocketRequest, Responder)>> {
    dir.listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(dir.listener.try_clone()?)?;
    let (requests, received) = mpsc::channel(MAX_CONNECTIONS);
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    tokio::spawn(async move {
        while let Ok(permit) = permits.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                continue;
            };
            let requests = requests.clone();
            // The client reports a failed connection.
            tokio::spawn(async move { drop((serve(stream, requests).await, permit)) });
        }
    });
    Ok(received)
}

async fn serve(
    mut stream: UnixStream,
    requests: mpsc::Sender<(SocketRequest, Responder)>,
) -> Result<()> {
    ensure!(stream.peer_cred()?.uid() == geteuid().as_raw(), "another user's process");
    let (mut request, mut limited) = (Vec::new(), (&mut stream).take(MAX_REQUEST_BYTES));
    tokio::time::timeout(READ_TIMEOUT, limited.read_to_end(&mut request)).await??;
    let (response, responded) = oneshot::channel();
    requests
        .send((serde_json::from_slice(&request)?, response))
        .await
        .ok()
        .context("it has stopped")?;
    Ok(stream.write_all(&responded.await?).await?)
}

/// A handle to a cluster that another process runs.
pub struct Remote {
    pub name: ClusterName,
    pub folder: PathBuf,
}

impl Remote {
    pub fn find(name: Option<&ClusterName>) -> Result<Self, Error> {
        cluster_dir::find(name).map(|(name, folder)| Self { name, folder })
    }

    pub fn layout(&self) -> Result<Layout> {
        self.call(&SocketRequest::Layout)
    }

    /// Makes this process and its descendants clients of `site`, at whatever address they dial.
    pub fn join(&self, site: usize) -> Result<()> {
        self.call(&SocketRequest::Adopt { site, pid: std::process::id() })
    }

    /// A refusal comes back as bad input.
    pub fn request(&self, request: ControlRequest) -> Result<ControlResponse, Error> {
        match self.call(&SocketRequest::Control(Box::new(request)))? {
            ControlResponse::Refused(why) => Err(Error::bad_input(anyhow!(why))),
            response => Ok(response),
        }
    }

    /// Returns once its processes and its folder are gone.
    pub fn down(self) -> Result<()> {
        let folder = File::open(&self.folder)?;
        self.exchange(&SocketRequest::Down)?;
        Ok(folder.lock_shared()?)
    }

    fn call<T: DeserializeOwned>(&self, request: &SocketRequest) -> Result<T> {
        let response = self.exchange(request)?;
        ensure!(!response.is_empty(), "the cluster {} stopped before it answered", self.name);
        serde_json::from_slice(&response)
            .context("another version of quorumbox started that cluster")
    }

    fn exchange(&self, request: &SocketRequest) -> Result<Vec<u8>> {
        let exchange = || -> io::Result<_> {
            let mut stream =
                cluster_dir::at_socket(&self.folder, std::os::unix::net::UnixStream::connect)?;
            stream.write_all(&serde_json::to_vec(request)?)?;
            stream.shutdown(Shutdown::Write)?;
            let mut response = Vec::new();
            stream.read_to_end(&mut response).map(|_| response)
        };
        exchange().with_context(|| format!("cannot reach the cluster {}", self.name))
    }
}

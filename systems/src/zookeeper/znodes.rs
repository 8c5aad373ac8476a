//! Keys as znodes.
//!
//! No request both creates a znode and replaces its data. So the clients of an ensemble share what
//! they know of each znode, and send the request that will work.

use std::cell::RefCell;
use std::collections::HashMap;

use futures_util::future::join;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use quorumbox_node::{Key, Value};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};
use zookeeper_client::{Acls, Client, CreateMode, CreateOptions, Error, MultiReadResult, Stat};

use super::Reads;

/// A node closes the connection on a request of 1 MiB (`jute.maxbuffer`). The rest is for the path.
pub(super) const MAX_VALUE_BYTES: usize = 1_000_000;
/// It keeps keys apart from `/zookeeper`.
const PREFIX: &str = "key-";
const PERSISTENT: CreateOptions<'_> = CreateMode::Persistent.with_acls(Acls::anyone_all());
const READS_PER_REQUEST: usize = 100;

/// By key. One that is not here has never been written.
#[derive(Default)]
pub(super) struct Znodes(RefCell<HashMap<Key, Known>>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Known {
    /// A create has been sent, and none has been acknowledged.
    Creating,
    Exists,
    /// A delete has been sent. This is for good, since acknowledgements may come in any order.
    Deleted,
}

impl Znodes {
    pub(super) async fn write(
        &self,
        client: &Client,
        key: &Key,
        value: &[u8],
    ) -> Result<(), Error> {
        let path = path(key);
        let known = self.0.borrow().get(key).copied();
        self.0.borrow_mut().entry(key.clone()).or_insert(Known::Creating);
        let mut result = match known {
            Some(Known::Exists) => client.set_data(&path, value, None).await.map(drop),
            None if !value.is_empty() => client.create(&path, value, &PERSISTENT).await.map(drop),
            _ => create_and_set(client, &path, value).await,
        };
        // Another client got in between. Neither error has any effect.
        while matches!(result, Err(Error::NoNode | Error::NodeExists)) {
            result = create_and_set(client, &path, value).await;
        }
        result?;
        if let Some(known @ Known::Creating) = self.0.borrow_mut().get_mut(key) {
            *known = Known::Exists;
        }
        Ok(())
    }

    pub(super) async fn delete(&self, client: &Client, key: &Key) -> Result<(), Error> {
        self.0.borrow_mut().insert(key.clone(), Known::Deleted);
        match client.delete(&path(key), None).await {
            Err(Error::NoNode) => Ok(()),
            result => result,
        }
    }
}

/// Both requests leave at once. The create carries no value, or the write could take effect twice.
async fn create_and_set(client: &Client, path: &str, value: &[u8]) -> Result<(), Error> {
    let (create, set) = (client.create(path, &[], &PERSISTENT), client.set_data(path, value, None));
    match join(create, set).await {
        (Err(error), Err(Error::NoNode)) if error != Error::NodeExists => Err(error),
        (_, set) => set.map(drop),
    }
}

pub(super) async fn read(client: &Client, key: &Key, reads: Reads) -> Result<Option<Value>, Error> {
    let path = path(key);
    // Both requests leave at once, and the node answers a session's requests in order.
    let (sync, get) = ((reads == Reads::Sync).then(|| client.sync(&path)), client.get_data(&path));
    if let Some(sync) = sync {
        sync.await?;
    }
    match get.await {
        // Only the first half of `create_and_set` has happened.
        Ok((data, Stat { version: 0, .. })) if data.is_empty() => Ok(None),
        Ok((data, _)) => Ok(Some(data.into())),
        Err(Error::NoNode) => Ok(None),
        Err(error) => Err(error),
    }
}

/// A hash of every key and value that the node has, whatever their order.
pub(super) async fn digest(client: &Client) -> Result<u64, Error> {
    let mut names = client.list_children("/").await?;
    names.retain(|name| name.starts_with(PREFIX));
    let mut digest = 0;
    for names in names.chunks(READS_PER_REQUEST) {
        let mut reader = client.new_multi_reader();
        names.iter().try_for_each(|name| reader.add_get_data(&format!("/{name}")))?;
        for (name, result) in names.iter().zip(reader.commit().await?) {
            let MultiReadResult::Data { data, .. } = result else { return Err(Error::NoNode) };
            digest ^= xxh3_64_with_seed(&data, xxh3_64(name.as_bytes()));
        }
    }
    Ok(digest)
}

fn path(key: &[u8]) -> String {
    format!("/{PREFIX}{}", percent_encode(key, NON_ALPHANUMERIC))
}

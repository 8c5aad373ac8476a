//! The fields of etcd's gRPC messages that are used here, numbered as in its rpc.proto and
//! kv.proto. They are the same from 3.4 to 3.6.

use bytes::Bytes;
use prost::Message;

pub(super) const RANGE: &str = "/etcdserverpb.KV/Range";
pub(super) const PUT: &str = "/etcdserverpb.KV/Put";
pub(super) const DELETE_RANGE: &str = "/etcdserverpb.KV/DeleteRange";
pub(super) const TXN: &str = "/etcdserverpb.KV/Txn";
pub(super) const STATUS: &str = "/etcdserverpb.Maintenance/Status";
pub(super) const HASH_KV: &str = "/etcdserverpb.Maintenance/HashKV";
pub(super) const MOVE_LEADER: &str = "/etcdserverpb.Maintenance/MoveLeader";

/// Values of [`Compare::target`].
pub(super) const TARGET_VERSION: i32 = 0;
pub(super) const TARGET_VALUE: i32 = 3;

#[derive(Clone, Copy, Message)]
pub(super) struct Header {
    #[prost(uint64, tag = "4")]
    pub(super) raft_term: u64,
}

/// The start of every response.
#[derive(Message)]
pub(super) struct AnyResponse {
    #[prost(message, required, tag = "1")]
    pub(super) header: Header,
}

#[derive(Message)]
pub(super) struct RangeRequest {
    #[prost(bytes = "bytes", tag = "1")]
    pub(super) key: Bytes,
    #[prost(bool, tag = "7")]
    pub(super) serializable: bool,
}

#[derive(Message)]
pub(super) struct RangeResponse {
    /// A repeated field, of which a range of one key has at most one.
    #[prost(message, optional, tag = "2")]
    pub(super) found: Option<KeyValue>,
}

#[derive(Message)]
pub(super) struct KeyValue {
    #[prost(bytes = "bytes", tag = "5")]
    pub(super) value: Bytes,
}

#[derive(Message)]
pub(super) struct PutRequest {
    #[prost(bytes = "bytes", tag = "1")]
    pub(super) key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub(super) value: Bytes,
}

#[derive(Message)]
pub(super) struct DeleteRangeRequest {
    #[prost(bytes = "bytes", tag = "1")]
    pub(super) key: Bytes,
}

/// Each field is a repeated one, here with one element.
#[derive(Message)]
pub(super) struct TxnRequest {
    #[prost(message, required, tag = "1")]
    pub(super) compare: Compare,
    #[prost(message, required, tag = "2")]
    pub(super) success: RequestOp,
    #[prost(message, required, tag = "3")]
    pub(super) failure: RequestOp,
}

/// A test for equality.
#[derive(Message)]
pub(super) struct Compare {
    #[prost(int32, tag = "2")]
    pub(super) target: i32,
    #[prost(bytes = "bytes", tag = "3")]
    pub(super) key: Bytes,
    #[prost(int64, optional, tag = "4")]
    pub(super) version: Option<i64>,
    #[prost(bytes = "bytes", optional, tag = "7")]
    pub(super) value: Option<Bytes>,
}

#[derive(Message)]
pub(super) struct RequestOp {
    #[prost(message, optional, tag = "1")]
    pub(super) range: Option<RangeRequest>,
    #[prost(message, optional, tag = "2")]
    pub(super) put: Option<PutRequest>,
}

#[derive(Message)]
pub(super) struct TxnResponse {
    #[prost(bool, tag = "2")]
    pub(super) succeeded: bool,
    #[prost(message, required, tag = "3")]
    pub(super) response: ResponseOp,
}

#[derive(Message)]
pub(super) struct ResponseOp {
    #[prost(message, required, tag = "1")]
    pub(super) range: RangeResponse,
}

#[derive(Message)]
pub(super) struct StatusResponse {
    #[prost(uint64, tag = "4")]
    pub(super) leader: u64,
    /// The commit index.
    #[prost(uint64, tag = "5")]
    pub(super) raft_index: u64,
    #[prost(uint64, tag = "6")]
    pub(super) raft_term: u64,
    #[prost(uint64, tag = "7")]
    pub(super) raft_applied_index: u64,
}

#[derive(Message)]
pub(super) struct HashKvResponse {
    #[prost(uint32, tag = "2")]
    pub(super) hash: u32,
}

#[derive(Message)]
pub(super) struct MoveLeaderRequest {
    #[prost(uint64, tag = "1")]
    pub(super) target_id: u64,
}

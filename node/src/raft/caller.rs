//! A client request that is waiting for its answer.

use super::Cx;
use super::message::Message;
use crate::client::{Answer, AttemptId, ClientResponse, ClusterInfo};
use crate::kv::RequestId;
use crate::{Key, NodeId, Reason};

/// Where to send the answer to a request.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub(super) request_id: RequestId,
    pub(super) attempt: AttemptId,
    /// The follower that forwarded the request.
    pub(super) via: Option<NodeId>,
    /// Whether this is the first copy of the attempt, so that no other can have taken effect.
    pub(super) first_copy: bool,
}

impl Caller {
    #[inline]
    pub(super) fn answer(self, answer: Answer, info: ClusterInfo, cx: &mut Cx) {
        let response =
            ClientResponse { request_id: self.request_id, attempt: self.attempt, answer, info };
        match self.via {
            Some(follower) => cx.send(follower, Message::Relay(response)),
            None => cx.send(self.request_id.session.client, Message::Response(response)),
        }
    }

    pub(super) fn refusal(self, reason: Reason) -> Answer {
        if self.first_copy { Answer::Refused(reason) } else { Answer::Abandoned(reason) }
    }
}

/// A read that does not go through the log.
pub(super) struct Read {
    pub(super) caller: Caller,
    pub(super) key: Key,
}

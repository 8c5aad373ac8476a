//! The fate of each message that reaches a node, by the node's service times and message faults.

use quorumbox_netem::Rng;
use quorumbox_node::Traffic;
use quorumbox_node::host::{Fate, Shaper};
use rand::RngExt;

use crate::cell::{Legs, MessageFaults, Service};

struct Fates {
    service: Option<Service>,
    faults: Option<MessageFaults>,
    rng: Rng,
}

pub(super) fn for_node(
    service: Option<Service>,
    faults: Option<MessageFaults>,
    rng: Rng,
) -> Option<Box<dyn Shaper>> {
    (service.is_some() || faults.is_some()).then(|| Box::new(Fates { service, faults, rng }) as _)
}

impl Shaper for Fates {
    fn fate(&mut self, traffic: Traffic) -> Fate {
        let mut fate = Fate::UNTOUCHED;
        if let Some(service) = self.service.as_ref().filter(|_| traffic != Traffic::Other) {
            let legs = if traffic == Traffic::Read { &service.read } else { &service.write };
            (fate.delay, fate.reply_delay) = match legs {
                Legs::RoundTrip(both) => {
                    let half = both.sample(&mut self.rng) / 2;
                    (half, half)
                }
                Legs::Each { request, reply } => {
                    (request.sample(&mut self.rng), reply.sample(&mut self.rng))
                }
            };
            fate.copies = u8::from(!self.rng.random_bool(service.unanswered));
        }
        if let Some(faults) = &self.faults {
            fate.delay += faults.delay.sample(&mut self.rng);
            fate.copies *= u8::from(!self.rng.random_bool(faults.drop));
            fate.copies *= 1 + u8::from(self.rng.random_bool(faults.duplicate));
        }
        fate
    }
}

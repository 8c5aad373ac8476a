//! Delays, drops and duplicates a node's incoming messages, according to its service times and
//! message faults.

use quorumbox_model::cell::{Legs, MessageFaults, Service};
use quorumbox_netem::Rng;
use quorumbox_node::Traffic;
use quorumbox_node::host::{Delivery, Shaper};
use rand::RngExt;

pub(super) struct RandomShaper {
    pub(super) service: Option<Service>,
    pub(super) faults: Option<MessageFaults>,
    pub(super) rng: Rng,
}

impl Shaper for RandomShaper {
    fn delivery(&mut self, traffic: Traffic) -> Delivery {
        let mut delivery = Delivery::NORMAL;
        if let Some(service) = self.service.as_ref().filter(|_| traffic != Traffic::Other) {
            let legs = if traffic == Traffic::Read { &service.read } else { &service.write };
            (delivery.delay, delivery.reply_delay) = match legs {
                Legs::RoundTrip(both) => {
                    let half = both.sample(&mut self.rng) / 2;
                    (half, half)
                }
                Legs::Each { request, reply } => {
                    (request.sample(&mut self.rng), reply.sample(&mut self.rng))
                }
            };
            delivery.copies = u8::from(!self.rng.random_bool(service.unanswered));
        }
        if let Some(faults) = &self.faults {
            delivery.delay += faults.delay.sample(&mut self.rng);
            delivery.copies *= u8::from(!self.rng.random_bool(faults.drop));
            delivery.copies *= 1 + u8::from(self.rng.random_bool(faults.duplicate));
        }
        delivery
    }
}

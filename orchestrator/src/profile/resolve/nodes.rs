//! Each node's disk, and how it treats requests.

use std::time::Duration;

use quorumbox_model::cell::{Disk, Legs, Node, Place, Service};
use quorumbox_model::settings::{Checked, Either, SpanOrReal, Under, ensure};
use quorumbox_netem::Delay;

use super::places;
use crate::profile::syntax::{self, Distribution, Profile};

pub const DEFAULT_SYNC: Duration = Duration::from_millis(1);

/// The nodes at these places. Entries of `nodes` beyond them are validated, then ignored.
pub(super) fn nodes(profile: &Profile, places: Vec<Place>) -> Checked<Vec<Node>> {
    let fsync = profile.disk.as_ref().and_then(|disk| disk.fsync.as_ref());
    let usual_disk = fsync.map(disk).transpose().under("fsync").under("disk")?;
    let usual_disk = usual_disk.unwrap_or(Disk::Emulated(Delay::Constant(DEFAULT_SYNC)));
    let usual_service = profile.service.as_ref().map(service).transpose().under("service")?;
    let node = |place| Node {
        place,
        disk: usual_disk.clone(),
        service: usual_service.clone(),
        role: Default::default(),
    };
    let mut nodes: Vec<_> = places.into_iter().map(node).collect();
    let mut seen = Vec::new();
    for (name, own) in profile.nodes.iter().flatten() {
        let mut apply_overrides = || {
            let id = places::node(name)?;
            ensure!(!seen.contains(&id), "duplicate of {id}; keep one");
            seen.push(id);
            let disk = own.fsync.as_ref().map(disk).transpose().under("fsync")?;
            let merged = own.service.clone().map(|own| merge(own, profile.service.clone()));
            let service = merged.as_ref().map(service).transpose().under("service")?;
            if let Some(node) = nodes.get_mut(id.position()) {
                node.disk = disk.unwrap_or_else(|| usual_disk.clone());
                node.role = own.role.unwrap_or_default();
                node.service = service.or_else(|| usual_service.clone());
            }
            Ok(())
        };
        apply_overrides().under(name).under("nodes")?;
    }
    Ok(nodes)
}

fn disk(fsync: &Either<SpanOrReal, Distribution>) -> Checked<Disk> {
    match fsync {
        Either::Short(time) => {
            Ok(time.0.map_or(Disk::Real, |t| Disk::Emulated(Delay::Constant(t))))
        }
        Either::Full(distribution) => distribution.model().map(Disk::Emulated),
    }
}

fn merge(own: syntax::Service, usual: Option<syntax::Service>) -> syntax::Service {
    let usual = usual.unwrap_or_default();
    let legs = merge_legs(legs_of(&own), legs_of(&usual));
    syntax::Service {
        round_trip: legs.round_trip,
        request: legs.request,
        reply: legs.reply,
        write: own.write.or(usual.write),
        read: own.read.or(usual.read),
        pause: own.pause.or(usual.pause),
        unanswered: own.unanswered.or(usual.unanswered),
    }
}

fn legs_of(service: &syntax::Service) -> syntax::Legs {
    let syntax::Service { round_trip, request, reply, .. } = service.clone();
    syntax::Legs { round_trip, request, reply }
}

/// `own`, with its gaps filled from `usual` unless it gives a whole round trip.
fn merge_legs(own: syntax::Legs, usual: syntax::Legs) -> syntax::Legs {
    match own {
        syntax::Legs { round_trip: Some(_), .. } => own,
        syntax::Legs { request: None, reply: None, .. } => usual,
        syntax::Legs { request, reply, .. } => syntax::Legs {
            round_trip: None,
            request: request.or(usual.request),
            reply: reply.or(usual.reply),
        },
    }
}

fn service(written: &syntax::Service) -> Checked<Service> {
    let pause = written.pause.as_ref().map(|pause| {
        let lasting = pause.lasting.model().under("for").under("pause")?;
        Ok(Delay::Mixture(vec![(1.0 - pause.share.0, Delay::default()), (pause.share.0, lasting)]))
    });
    let pause = pause.transpose()?;
    let usual = legs(&legs_of(written), pause.clone())?;
    let of_kind = |own: &Option<syntax::Legs>| match own {
        Some(own) => legs(&merge_legs(own.clone(), legs_of(written)), pause.clone()),
        None => Ok(usual.clone()),
    };
    Ok(Service {
        write: of_kind(&written.write).under("write")?,
        read: of_kind(&written.read).under("read")?,
        unanswered: written.unanswered.map_or(0.0, |share| share.0),
    })
}

/// A pause is added to the round trip, or to the request if the two legs are drawn separately.
fn legs(written: &syntax::Legs, pause: Option<Delay>) -> Checked<Legs> {
    let model = syntax::Delay::model_or_zero;
    let paused = |delay| match pause {
        Some(pause) => Delay::Sum(vec![delay, pause]),
        None => delay,
    };
    if written.request.is_none() && written.reply.is_none() {
        return Ok(Legs::RoundTrip(paused(model(&written.round_trip).under("round_trip")?)));
    }
    ensure!(written.round_trip.is_none(), "write `round_trip`, or `request` and `reply`, not both");
    Ok(Legs::Each {
        request: paused(model(&written.request).under("request")?),
        reply: model(&written.reply).under("reply")?,
    })
}

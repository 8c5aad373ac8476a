//! Links as they are written.

use std::f64::consts::SQRT_2;

use indexmap::IndexMap;
use quorumbox_model::cell::LinkChange;
use quorumbox_model::settings::{
    Bandwidth, Checked, List, Name, Problem, Share, Span, Under, ensure,
};
use quorumbox_netem as netem;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Delay;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Network {
    /// The default is {rtt: 0.1ms}.
    pub(crate) same_zone: Option<Link>,
    /// The default is {rtt: 1ms}.
    pub(crate) same_region: Option<Link>,
    /// Pairs of regions that no link lists.
    pub(crate) other: Option<Link>,
    /// The most specific wins. One with no rtt or delay amends what the link would otherwise be.
    pub(crate) links: Option<List<Link>>,
    /// Round trips between regions or zones: a CSV file, named from the profile's folder.
    pub(crate) matrix: Option<String>,
    /// Where the round trips come from, for the report.
    pub(crate) source: Option<String>,
}

/// The figures of a cloud's table or a CSV file.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Table {
    pub(crate) source: String,
    pub(crate) rtts: IndexMap<Name, IndexMap<Name, Span>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Link {
    /// Two regions, zones (east/a) or nodes (n3), for both directions.
    pub(crate) between: Option<Vec<List<Name>>>,
    /// With `to`, for one direction.
    pub(crate) from: Option<List<Name>>,
    pub(crate) to: Option<List<Name>>,
    /// The round trip, split evenly between the two directions.
    rtt: Option<Span>,
    /// One way.
    delay: Option<Delay>,
    /// The standard deviation of the round trip.
    jitter: Option<Span>,
    /// Of packets, in each direction.
    loss: Option<Share>,
    /// Spells in which every packet is lost.
    burst: Option<Burst>,
    /// In each direction. Between two regions or zones, it is shared by all who cross.
    bandwidth: Option<Bandwidth>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Burst {
    /// The mean gap between two spells.
    every: Span,
    #[serde(rename = "for")]
    lasting: Span,
}

/// The two ends of a link, each with the key that it was written under.
pub(crate) struct Ends<'a> {
    pub(crate) from: (&'static str, &'a [Name]),
    pub(crate) to: (&'static str, &'a [Name]),
    pub(crate) both_ways: bool,
}

impl Network {
    pub(crate) fn links(&self) -> &[Link] {
        self.links.as_deref().unwrap_or_default()
    }
}

impl Link {
    /// The names of its ends, however they are written.
    pub(crate) fn names(&self) -> impl Iterator<Item = &Name> {
        let ends = self.between.iter().flatten().chain(&self.from).chain(&self.to);
        ends.flat_map(|end| end.iter())
    }

    pub(crate) fn has_delay(&self) -> bool {
        self.rtt.is_some() || self.delay.is_some()
    }

    pub(crate) fn ends(&self) -> Checked<Ends<'_>> {
        match (&self.between, &self.from, &self.to) {
            (Some(ends), None, None) => match &ends[..] {
                [a, b] => Ok(Ends { from: ("between", a), to: ("between", b), both_ways: true }),
                _ => Err(Problem::at("between", "write exactly two ends, as in [east, west]")),
            },
            (None, Some(from), Some(to)) => {
                let fix = "one direction has no round trip; write `delay`, or use `between`";
                ensure!(self.rtt.is_none(), at "rtt", "{fix}");
                Ok(Ends { from: ("from", from), to: ("to", to), both_ways: false })
            }
            _ => {
                Err(Problem::new("name the ends with either `between: [a, b]`, or `from` and `to`"))
            }
        }
    }

    /// The settings that the link gives each direction that it covers.
    pub(crate) fn change(&self) -> Checked<LinkChange> {
        ensure!(self.rtt.is_none() || self.delay.is_none(), "write `rtt` or `delay`, not both");
        let one_way = self.delay.as_ref().map(Delay::model).transpose().under("delay")?;
        let burst =
            self.burst.as_ref().map(|b| netem::Burst { every: b.every.0, lasting: b.lasting.0 });
        netem::LinkSpec { burst, ..Default::default() }
            .validate()
            .map_err(Problem::new)
            .under("burst")?;
        let change = LinkChange {
            delay: one_way.or(self.rtt.map(|Span(rtt)| netem::Delay::Constant(rtt / 2))),
            // The two directions vary independently, so their variances add.
            jitter: self.jitter.map(|Span(jitter)| jitter.div_f64(SQRT_2)),
            loss: self.loss.map(|Share(loss)| loss),
            burst,
            bandwidth: self.bandwidth.map(|Bandwidth(bits)| bits),
        };
        ensure!(change != LinkChange::default(), "this link says nothing; add `rtt: 62ms`, say");
        Ok(change)
    }
}

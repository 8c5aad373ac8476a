//! Delays: a constant, or a distribution.

use quorumbox_model::settings::{
    Checked, Either, Problem, Share, Span, Spans, Under, ensure, limits,
};
use quorumbox_netem as netem;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct Delay(Either<Span, Distribution>);

/// One named distribution, or measured percentiles such as fio's: the median and at least one more.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Distribution {
    /// Evenly over a range.
    uniform: Option<Spans>,
    /// With this mean.
    exponential: Option<Span>,
    log_normal: Option<LogNormal>,
    pareto: Option<Pareto>,
    /// One draw from each, added up.
    sum: Option<Vec<Delay>>,
    /// A draw from one of these, chosen by share.
    mixture: Option<Vec<Part>>,
    min: Option<Span>,
    p50: Option<Span>,
    p90: Option<Span>,
    p95: Option<Span>,
    p99: Option<Span>,
    #[serde(alias = "p99.9")]
    p999: Option<Span>,
    #[serde(alias = "p99.99")]
    p9999: Option<Span>,
    max: Option<Span>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LogNormal {
    median: Span,
    /// The standard deviation of the natural logarithm.
    sigma: f64,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Pareto {
    min: Span,
    alpha: f64,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Part {
    /// Parts without one divide what the others leave.
    share: Option<Share>,
    delay: Delay,
}

impl Delay {
    pub(crate) fn model_or_zero(delay: &Option<Self>) -> Checked<netem::Delay> {
        delay.as_ref().map_or(Ok(netem::Delay::default()), Self::model)
    }

    pub(crate) fn model(&self) -> Checked<netem::Delay> {
        match &self.0 {
            Either::Short(Span(time)) => Ok(netem::Delay::Constant(*time)),
            Either::Full(distribution) => distribution.model(),
        }
    }
}

impl Distribution {
    pub(crate) fn model(&self) -> Checked<netem::Delay> {
        use netem::Delay as D;
        let mut models = Vec::new();
        if let Some(Spans { least, most }) = self.uniform {
            let max =
                most.ok_or_else(|| Problem::at("uniform", "write a range, as in 1ms..3ms"))?;
            models.push(D::Uniform { min: least, max });
        }
        models.extend(self.exponential.map(|Span(mean)| D::Exponential { mean }));
        models.extend(
            self.log_normal.iter().map(|d| D::LogNormal { median: d.median.0, sigma: d.sigma }),
        );
        models.extend(self.pareto.iter().map(|d| D::Pareto { min: d.min.0, alpha: d.alpha }));
        if let Some(parts) = &self.sum {
            let parts = parts.iter().enumerate().map(|(index, part)| part.model().under(index));
            models.push(D::Sum(parts.collect::<Checked<_>>().under("sum")?));
        }
        if let Some(parts) = &self.mixture {
            models.push(mixture(parts).under("mixture")?);
        }
        models.extend(self.percentiles()?);
        ensure!(
            models.len() == 1,
            "write exactly one of uniform, exponential, log_normal, pareto, sum, mixture, \
             or percentiles as in {{p50: 2ms, p99: 9ms}}"
        );
        let model = models.remove(0);
        let most = limits::DELAY_PARTS;
        ensure!(parts(&model) <= most, "this distribution is past the limit of {most} parts");
        model.validate().map_err(Problem::new)?;
        Ok(model)
    }

    fn percentiles(&self) -> Checked<Option<netem::Delay>> {
        let Self { min, p50, p90, p95, p99, p999, p9999, max, .. } = *self;
        let quantiles = [0.0, 0.5, 0.9, 0.95, 0.99, 0.999, 0.9999, 1.0];
        let given = quantiles.into_iter().zip([min, p50, p90, p95, p99, p999, p9999, max]);
        let points: Vec<_> = given.filter_map(|(q, time)| Some((q, time?.0))).collect();
        let Some(&(_, first)) = points.first() else { return Ok(None) };
        let time = Span(first);
        ensure!(
            p50.is_some(),
            "these percentiles do not say how long it usually takes; give the median too, as `p50` \
             (for a constant write {time}, and for an even spread {{uniform: MIN..MAX}})"
        );
        ensure!(
            points.len() > 1,
            "a median alone says nothing of the tail; add `p99`, or write {time} for a constant"
        );
        Ok(Some(netem::Delay::Percentiles(points)))
    }
}

fn mixture(parts: &[Part]) -> Checked<netem::Delay> {
    let shares = divide(parts.iter().map(|part| part.share))?;
    let parts = parts.iter().zip(shares).enumerate();
    let parts =
        parts.map(|(i, (part, share))| Ok((share, part.delay.model().under("delay").under(i)?)));
    parts.collect::<Checked<_>>().map(netem::Delay::Mixture)
}

fn parts(delay: &netem::Delay) -> usize {
    match delay {
        netem::Delay::Sum(all) => 1 + all.iter().map(parts).sum::<usize>(),
        netem::Delay::Mixture(all) => 1 + all.iter().map(|part| parts(&part.1)).sum::<usize>(),
        _ => 1,
    }
}

/// Shares that add up to 1. Those not given divide what the others leave.
pub(crate) fn divide(shares: impl Iterator<Item = Option<Share>>) -> Checked<Vec<f64>> {
    /// Lets three shares of 33% count as 100%.
    const ROUNDING: f64 = 0.0101;
    let shares: Vec<_> = shares.collect();
    let given: f64 = shares.iter().flatten().map(|share| share.0).sum();
    let open = shares.iter().filter(|share| share.is_none()).count();
    if open == 0 {
        let whole = (given - 1.0).abs() <= ROUNDING;
        ensure!(whole, "the shares add up to {}; make them 100%", Share(given));
    } else {
        ensure!(given < 1.0, "the shares given leave nothing for the others; lower them");
    }
    let total = if open == 0 && (given - 1.0).abs() > 1e-9 { given } else { 1.0 };
    Ok(shares.iter().map(|s| s.map_or((1.0 - given) / open as f64, |s| s.0 / total)).collect())
}

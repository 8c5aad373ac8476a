//! `quorumbox get` and `put`: one operation on a running cluster.

use anyhow::anyhow;
use clap::builder::NonEmptyStringValueParser;
use quorumbox_engine::experiment::{ControlRequest, ControlResponse};
use quorumbox_model::exit::{Error, Exit};
use quorumbox_model::results::millis;
use quorumbox_node::{Operation, Outcome, Request, Value};

use super::up::{ClusterArgs, site_named};
use super::{note, print};

#[derive(clap::Args)]
pub(super) struct GetArgs {
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    key: String,
    /// The node, zone or region to ask from [default: the profile's first client]
    #[arg(long, value_name = "PLACE")]
    from: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(clap::Args)]
pub(super) struct PutArgs {
    #[command(flatten)]
    target: GetArgs,
    #[arg(allow_negative_numbers = true)]
    value: String,
}

pub(super) fn get(args: GetArgs) -> Result<Exit, Error> {
    operate(args, Operation::Get)
}

pub(super) fn put(args: PutArgs) -> Result<Exit, Error> {
    operate(args.target, Operation::Put(args.value.into()))
}

fn operate(args: GetArgs, operation: Operation) -> Result<Exit, Error> {
    let remote = args.cluster.find()?;
    let layout = remote.layout()?;
    if !layout.takes_operations {
        let fix = "this server has no adapter; use `exec`, or start it with --client ADAPTER";
        return Err(Error::bad_input(anyhow!(fix)));
    }
    let site = args.from.map_or(Ok(0), |place| site_named(&place, &layout.cell))?;
    let request = Request::new(args.key, operation);
    let ControlResponse::Operated { outcome, took } =
        remote.request(ControlRequest::Operate { site, request })?
    else {
        unreachable!("the response to Operate is Operated")
    };
    let how = format!("in {:.1} ms from {}", millis(took), layout.cell.topology.clients[site].name);
    let show = |value: Value| print([&value[..], b"\n"].concat());
    match outcome {
        Outcome::Written => note(&format!("Written {how}.")),
        Outcome::Read(None) => note(&format!("No such key, {how}.")),
        Outcome::Read(Some(value)) => {
            show(value)?;
            note(&format!("Read {how}."));
        }
        Outcome::Siblings(versions) => {
            let count = versions.len();
            versions.into_iter().flatten().try_for_each(show)?;
            note(&format!("Read {count} concurrent versions {how}."));
        }
        Outcome::Mismatch(_) => unreachable!("only a cas can mismatch"),
        Outcome::Failed(reason) => return Err(anyhow!("failed {how}: {reason}").into()),
        Outcome::Unknown(reason) => {
            let cause = anyhow!("no answer {how} ({reason}); it may yet take effect");
            return Err(Error { exit: Exit::Inconclusive, cause });
        }
    }
    Ok(Exit::Done)
}

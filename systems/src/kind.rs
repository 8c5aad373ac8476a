//! A registry entry: a system's [`Definition`] with its type erased.

use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use clap::{ArgMatches, Command};
use quorumbox_engine::builtin::BuiltIn;
use quorumbox_engine::experiment::{Observations, Observer, Spec};
use quorumbox_engine::live::{self, BackendFactory, BuiltInFactory};
use quorumbox_engine::sim;
use quorumbox_model::settings::{Checked, read};
use quorumbox_model::system::{About, Feature, System};
use schemars::{Schema, SchemaGenerator};
use serde_json::Value;

use crate::definition::{Context, Definition, Draw, ElectionDefaults};
use crate::server::ServerArgs;

#[derive(Clone, Copy)]
pub struct SystemKind {
    pub about: &'static About,
    pub election_defaults: Option<ElectionDefaults>,
    /// `None` for a built-in system.
    pub server_rate: Option<f64>,
    pub trial_budget: Option<std::time::Duration>,
    pub endpoints_variable: Option<&'static str>,
    pub draw: Option<Draw>,
    pub section_schema: fn(&mut SchemaGenerator) -> Schema,
    /// Refuses a section that is malformed, whether or not the system is run.
    pub check_section: fn(&Value) -> Checked<()>,
    /// The section is null if the profile leaves it out.
    pub resolve: fn(&Value, &Context<'_>) -> Checked<Arc<dyn System>>,
    pub save: fn(&dyn System) -> Value,
    pub load: fn(Value) -> serde_json::Result<Arc<dyn System>>,
    pub(crate) hidden: bool,
    pub(crate) nodes: Nodes,
}

#[derive(Clone, Copy)]
pub(crate) enum Nodes {
    BuiltIn {
        simulate: fn(Spec<'_>, sim::Options, &mut dyn Observer) -> Result<Observations>,
        serve: fn(&Path) -> Result<()>,
        factory: fn() -> Box<dyn BackendFactory>,
    },
    Server {
        add_args: fn(Command) -> Command,
        read_args: fn(&ArgMatches) -> Result<Box<dyn ServerArgs>, clap::Error>,
    },
}

impl SystemKind {
    /// A protocol that runs in this program's own node processes, and in the simulator.
    pub const fn built_in<S: Definition + BuiltIn>() -> Self {
        Self::new::<S>(Nodes::BuiltIn {
            simulate: sim::simulate::<S>,
            serve: live::serve::<S::Protocol>,
            factory: || Box::new(BuiltInFactory::<S>(PhantomData)),
        })
    }

    /// A program of its own, which the command-line arguments `A` find.
    pub const fn server<S: Definition, A: ServerArgs + clap::Args>() -> Self {
        Self::new::<S>(Nodes::Server {
            add_args: A::augment_args,
            read_args: |matches| Ok(Box::new(A::from_arg_matches(matches)?)),
        })
    }

    const fn new<S: Definition>(nodes: Nodes) -> Self {
        Self {
            about: S::ABOUT,
            election_defaults: S::ELECTION_DEFAULTS,
            endpoints_variable: S::ENDPOINTS_VARIABLE,
            draw: S::DRAW,
            server_rate: if let Nodes::Server { .. } = nodes { Some(S::SERVER_RATE) } else { None },
            trial_budget: S::TRIAL_BUDGET,
            section_schema: SchemaGenerator::subschema_for::<Option<S::Section>>,
            check_section: |section| read::<S::Section>(section).map(drop),
            resolve: |section, context| {
                let system = S::resolve(&read(section)?, context)?;
                let elects = system.timeouts().elections.is_some();
                assert_eq!(elects, S::ABOUT.supports(Feature::Leader), "only a leader is elected");
                Ok(Arc::new(system))
            },
            save: |system| serde_json::json!(system.downcast::<S>()),
            load: |settings| Ok(Arc::new(serde_json::from_value::<S>(settings)?)),
            hidden: S::HIDDEN,
            nodes,
        }
    }

    pub fn name(&self) -> &'static str {
        self.about.name
    }

    /// Only such a system runs in the simulator.
    pub fn is_built_in(&self) -> bool {
        matches!(self.nodes, Nodes::BuiltIn { .. })
    }

    pub fn simulate(
        &self,
        spec: Spec<'_>,
        options: sim::Options,
        observer: &mut dyn Observer,
    ) -> Result<Observations> {
        let Nodes::BuiltIn { simulate, .. } = self.nodes else {
            anyhow::bail!("{self:?} cannot be simulated")
        };
        simulate(spec, options, observer)
    }

    /// Runs this process as one of its nodes, with its data in `folder`.
    pub fn serve(&self, folder: &Path) -> Result<()> {
        let Nodes::BuiltIn { serve, .. } = self.nodes else {
            anyhow::bail!("{self:?} has its own program")
        };
        serve(folder)
    }
}

impl PartialEq for SystemKind {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl std::fmt::Debug for SystemKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

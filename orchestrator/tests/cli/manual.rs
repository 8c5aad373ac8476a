//! The commands and profiles in the README and the docs. The pages are read when the tests run,
//! since a package is built without them.

use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};
use clap::error::ErrorKind;
use clap::{ArgMatches, CommandFactory};
use quorumbox::cli::{Cli, fault_entry};
use quorumbox::profile::{self, Overrides};

use crate::quorumbox;

pub(crate) struct Page(String);

pub(crate) fn pages() -> Vec<Page> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let paths = docs.chain([root.join("README.md")]);
    paths.map(|path| Page(fs::read_to_string(path).unwrap())).collect()
}

impl Page {
    fn blocks(&self, language: &str) -> impl Iterator<Item = &str> {
        let blocks = self.0.split("```").skip(1).step_by(2);
        blocks.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
    }

    /// A YAML block with no regions continues the page's first.
    pub(crate) fn profiles(&self) -> Vec<String> {
        let first = self.blocks("yaml").next().unwrap_or_default();
        let start = |block: &str| if block.contains("regions:") { "" } else { first };
        self.blocks("yaml").map(|block| [start(block), block].concat()).collect()
    }

    /// The lines of shell blocks, and the spans of code in prose, that start the program.
    fn commands(&self) -> Vec<String> {
        let scripts = self.blocks("sh").chain(self.blocks("console"));
        let scripts = scripts.collect::<String>().replace("\\\n", "");
        let lines = scripts.lines().map(|line| line.trim_start_matches("$ "));
        let spans =
            self.0.split("```").step_by(2).flat_map(|text| text.split('`').skip(1).step_by(2));
        let commands = lines.chain(spans).map(|command| command.replace('\n', " "));
        commands.filter(|command| command.starts_with("quorumbox ")).collect()
    }

    /// Parses a command, and then runs as much of it as starts no cluster.
    fn try_command(&self, line: &str) -> anyhow::Result<()> {
        let mut words = shlex::split(line).context("its quotes do not match")?;
        words.truncate(
            words.iter().position(|word| word == ">" || word == "|").unwrap_or(words.len()),
        );
        if words.iter().any(|word| word.bytes().all(|byte| byte.is_ascii_uppercase())) {
            // A word such as FILE makes it a pattern, and not a command.
            return Ok(());
        }
        let matches = match Cli::command().try_get_matches_from(&words) {
            Err(error) if !error.use_stderr() => return Ok(()),
            // Prose may name a command without its arguments.
            Err(error)
                if words.len() == 2 && error.kind() == ErrorKind::MissingRequiredArgument =>
            {
                return Ok(());
            }
            matches => matches?,
        };
        match matches.subcommand().expect("a command is required") {
            ("run" | "up" | "predict", arguments) => self.predict(arguments),
            ("fault", arguments) => {
                let five = Overrides { sizes: vec![5], ..Overrides::default() };
                let planned = profile::load("3-regions", &five)?.cells.remove(0);
                let lasting = values(arguments, "lasting").pop();
                let entry = fault_entry(&values(arguments, "words"), lasting.as_deref());
                Ok(profile::parse_fault(&entry, &planned.cell, &*planned.system).map(drop)?)
            }
            ("plan" | "profiles" | "schema", _) => {
                self.run(words[1..].iter().filter(|word| *word != "--run").cloned().collect())
            }
            _ => Ok(()),
        }
    }

    /// A file that a command names is the page's own profile, unless another command writes it.
    fn predict(&self, arguments: &ArgMatches) -> anyhow::Result<()> {
        let mut words = vec!["predict".to_owned()];
        match values(arguments, "profile").remove(0) {
            written if written.ends_with("/profile.yaml") => return Ok(()),
            file if file.ends_with(".yaml") => words.push("own.yaml".to_owned()),
            built_in => words.push(built_in),
        }
        for (id, flag) in [("set", "set"), ("sizes", "sizes"), ("systems", "system")] {
            words.extend(values(arguments, id).iter().map(|value| format!("--{flag}={value}")));
        }
        self.run(words)
    }

    fn run(&self, words: Vec<String>) -> anyhow::Result<()> {
        let folder = tempfile::tempdir()?;
        if let Some(own) = self.profiles().first() {
            fs::write(folder.path().join("own.yaml"), own)?;
        }
        let output = quorumbox().current_dir(&folder).args(words).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }
}

fn values(arguments: &ArgMatches, id: &str) -> Vec<String> {
    let values = arguments.get_raw(id).into_iter().flatten();
    values.map(|value| value.to_string_lossy().into_owned()).collect()
}

#[test]
fn every_profile_loads() {
    let profiles: Vec<_> = pages().iter().flat_map(Page::profiles).collect();
    assert!(profiles.len() >= 10);
    for text in profiles {
        profile::load_text("manual", &text, &Overrides::default()).expect(&text);
    }
}

#[test]
fn every_command_is_one_that_works() {
    let mut count = 0;
    for page in pages() {
        for line in page.commands() {
            page.try_command(&line).unwrap_or_else(|error| panic!("{line}\n{error}"));
            count += 1;
        }
    }
    assert!(count >= 40, "{count}");
}

#[test]
fn a_mistake_in_a_page_would_be_found() {
    for text in [
        "Try `quorumbox rum`.",
        "Try `quorumbox run\n3-regions --engine sym`.",
        "Try `quorumbox run 4-regions`.",
        "Try `quorumbox run mine.yaml`:\n```yaml\nregions: [a]\nsize: 3\n```",
        "```sh\nquorumbox up 3-regions \\\n  --set raft.hartbeat=1s  # why\n```",
        "```console\n$ quorumbox fault kil leader\n```",
        "`quorumbox plan --cloud aws --clients us-east-9 --run`",
    ] {
        let page = Page(text.to_owned());
        let [command] = &page.commands()[..] else { panic!("not one command: {text}") };
        assert!(page.try_command(command).is_err(), "{text}");
    }
}

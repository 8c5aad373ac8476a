//! A recipe: how to start a user's own server. `-- COMMAND` is the smallest.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use quorumbox_model::settings::{Checked, Either, Problem, Under, ensure, limits, read};
use quorumbox_node::NodeId;

use super::syntax::Written;
use super::template::{Template, USUAL_PORTS, Variables};
use crate::declared::Declared;
use crate::server::{NodeSetup, Program, find_program, version_from};

const MAX_PORTS: usize = 16;

/// A program and its arguments, with placeholders.
type Words = Vec<Template>;

#[derive(Clone, Default)]
pub(super) struct Recipe {
    pub(super) declared: Declared,
    /// Where its file is. `None` for a command that the user typed.
    pub(super) folder: Option<PathBuf>,
    /// The names of the ports that it has beyond the usual ones.
    pub(super) ports: Vec<String>,
    env: Vec<(String, Template)>,
    files: Vec<(PathBuf, Template)>,
    before: Vec<Words>,
    /// The server, and then its side processes.
    programs: Vec<Words>,
    once: Vec<Words>,
    ready: Option<Words>,
    refuses_root: bool,
    version: Option<Vec<String>>,
    install: Option<String>,
    pub(super) adapter: Option<AdapterProgram>,
    /// What it starts, as it was written, for the report.
    pub(super) settings: Vec<String>,
}

#[derive(Clone)]
pub(super) struct AdapterProgram {
    pub(super) words: Vec<String>,
    /// Where it runs. `None` is where the user ran quorumbox.
    pub(super) folder: Option<PathBuf>,
}

impl Recipe {
    pub(super) fn of_command(words: &[String]) -> Result<Self> {
        let command = words.iter().map(|word| Template::parse(word, &[])).collect::<Result<_>>()?;
        let quoted = |word: &String| match word.contains(char::is_whitespace) {
            true => shlex::try_quote(word).map(Into::into),
            false => Ok(word.clone()),
        };
        let line = words.iter().map(quoted).collect::<Result<Vec<_>, _>>()?.join(" ");
        Ok(Self { programs: vec![command], settings: vec![line], ..Self::default() })
    }

    pub(super) fn read(path: &Path) -> Result<Self> {
        let read = || -> Result<_> {
            // Unlike a JSON value, a YAML one refuses a key that is given twice.
            let mut tree: serde_yaml::Value = serde_yaml::from_str(&read_text(path)?)?;
            tree.apply_merge()?;
            let folder =
                std::path::absolute(path)?.parent().context("it is not a file")?.to_owned();
            Ok(Self::resolve(&read(&serde_json::to_value(tree)?)?, folder)?)
        };
        read().with_context(|| path.display().to_string())
    }

    fn resolve(written: &Written, folder: PathBuf) -> Checked<Self> {
        let ports = written.ports.to_vec();
        check_ports(&ports).under("ports")?;
        let template = |text: &str| Template::parse(text, &ports).map_err(problem);
        let command = |line: &String| split(line)?.iter().map(|word| template(word)).collect();
        let commands = |key, lines: &[String]| -> Checked<Vec<Words>> {
            let each = lines.iter().map(command).enumerate();
            each.map(|(index, words): (_, Checked<_>)| words.under(index).under(key)).collect()
        };
        let mut settings = Vec::new();
        let mut env = Vec::new();
        for (name, value) in &written.env {
            ensure!(!name.is_empty() && !name.contains('='), at "env", "write NAME: VALUE");
            env.push((name.clone(), template(value).under(name).under("env")?));
            settings.push(format!("{name}={value}"));
        }
        settings.extend([&written.command].into_iter().chain(&*written.beside).cloned());
        let mut files = Vec::new();
        for (name, source) in &written.files {
            let text = match source {
                Either::Short(text) => Ok(text.clone()),
                Either::Full(file) => {
                    read_text(&folder.join(&file.from)).map_err(problem).under("from")
                }
            };
            let file = text.and_then(|text| {
                let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
                ensure!(
                    !name.is_empty() && Path::new(name).components().all(is_inside),
                    "a file is written in its node's folder; give a path inside that"
                );
                settings.push(format!("# {name}"));
                settings.extend(text.lines().map(str::to_owned));
                let lines: String = text.lines().flat_map(|line| [line, "\n"]).collect();
                Ok((PathBuf::from(name), template(&lines)?))
            });
            files.push(file.under(name).under("files")?);
        }
        let adapter = written.adapter.as_deref().map(split).transpose().under("adapter")?;
        Ok(Self {
            declared: written.declared()?,
            env,
            files,
            before: commands("before", &written.before)?,
            programs: [
                vec![command(&written.command).under("command")?],
                commands("beside", &written.beside)?,
            ]
            .concat(),
            once: commands("once", &written.once)?,
            ready: written.ready.as_ref().map(command).transpose().under("ready")?,
            refuses_root: written.refuses_root.unwrap_or(false),
            version: written.version.as_deref().map(split).transpose().under("version")?,
            install: written.install.clone(),
            adapter: adapter.map(|words| AdapterProgram { words, folder: Some(folder.clone()) }),
            folder: Some(folder),
            ports,
            settings,
        })
    }

    fn commands(&self) -> impl Iterator<Item = &Words> {
        self.programs.iter().chain(&self.before).chain(&self.once).chain(&self.ready)
    }

    /// Whether it tells a node the address that the others know it by.
    pub(super) fn advertises(&self) -> bool {
        let texts = self.files.iter().map(|it| &it.1).chain(self.env.iter().map(|it| &it.1));
        self.commands().flatten().chain(texts).any(Template::advertises)
    }

    /// Checks that its programs exist, and gives the server's version if it says how to find that.
    pub(super) fn find(&self) -> Result<Option<String>> {
        let install = match &self.install {
            Some(command) => format!("install it with `{command}`"),
            None => "install it, or correct its name".to_owned(),
        };
        // A typed command has no advice to add, and a PATH of a recipe's own may lead elsewhere.
        if self.folder.is_some() && self.env.iter().all(|(name, _)| name != "PATH") {
            for name in self.commands().filter_map(|words| words[0].literal()) {
                let path =
                    name.contains('/').then(|| PathBuf::from(self.locate(name.clone().into())));
                find_program(path.as_deref(), &[&name], &[], &install)?;
            }
        }
        let ask = |words: &Vec<String>| {
            version_from(&Program::new(self.locate((&words[0]).into())).args(&words[1..]))
        };
        self.version.as_ref().map(ask).transpose()
    }

    /// A bare name is left to PATH, and any other relative one starts from the recipe's folder.
    fn locate(&self, program: OsString) -> OsString {
        match &self.folder {
            Some(folder) if program.as_encoded_bytes().contains(&b'/') => {
                folder.join(program).into()
            }
            _ => program,
        }
    }

    fn program(&self, words: &Words, variables: &Variables<'_>, node: NodeId) -> Program {
        let fill = |text: &Template| text.fill(variables, node);
        let program = Program::new(self.locate(fill(&words[0]))).args(words[1..].iter().map(fill));
        self.env.iter().fold(program, |program, (name, value)| program.env(name, fill(value)))
    }

    /// All but the steps that run once for the cluster.
    pub(super) fn node(&self, variables: &Variables<'_>, node: NodeId) -> Result<NodeSetup> {
        let programs =
            |all: &[Words]| all.iter().map(|it| self.program(it, variables, node)).collect();
        let file = |(path, text): &(PathBuf, Template)| {
            let text = text.fill(variables, node).into_string();
            Ok((
                path.clone(),
                text.map_err(|_| anyhow!("a path in {} is not UTF-8", path.display()))?,
            ))
        };
        Ok(NodeSetup {
            files: self.files.iter().map(file).collect::<Result<_>>()?,
            before: programs(&self.before),
            programs: programs(&self.programs),
            refuses_root: self.refuses_root,
            in_callers_folder: self.folder.is_none(),
            ..NodeSetup::default()
        })
    }

    pub(super) fn once(&self, variables: &Variables<'_>, node: NodeId) -> Vec<Program> {
        self.once.iter().map(|words| self.program(words, variables, node)).collect()
    }

    pub(super) fn ready(&self, variables: &Variables<'_>, node: NodeId) -> Option<Program> {
        self.ready.as_ref().map(|words| self.program(words, variables, node))
    }
}

/// Splits a command into words as a shell would, though no shell runs it.
pub(super) fn split(line: &str) -> Checked<Vec<String>> {
    let words = shlex::split(line).ok_or_else(|| Problem::new("it has an unclosed quote"))?;
    ensure!(!words.is_empty(), "it names no program");
    Ok(words)
}

fn check_ports(names: &[String]) -> Checked<()> {
    ensure!(names.len() <= MAX_PORTS, "past the limit of {MAX_PORTS} ports");
    for (index, name) in names.iter().enumerate() {
        ensure!(
            name.starts_with(|first: char| first.is_ascii_lowercase())
                && name.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit()),
            "name each port in lower-case letters and digits, as in [gossip]; quorumbox picks the numbers"
        );
        ensure!(
            !names[..index].contains(name)
                && !USUAL_PORTS.contains(&name.as_str())
                && name != "advertised",
            "the name `{name}` is taken; choose another"
        );
    }
    Ok(())
}

/// In the encoding that its BOM names, or else UTF-8.
fn read_text(path: &Path) -> Result<String> {
    let (mut bytes, most) = (Vec::new(), limits::FILE_BYTES);
    let read = File::open(path).and_then(|file| file.take(most as u64 + 1).read_to_end(&mut bytes));
    anyhow::ensure!(
        read.context("cannot be read")? <= most,
        "larger than the limit of {most} bytes"
    );
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    anyhow::ensure!(!is_malformed, "this text is not UTF-8; save the file as UTF-8");
    Ok(text.into_owned())
}

fn problem(error: anyhow::Error) -> Problem {
    Problem::new(format!("{error:#}"))
}

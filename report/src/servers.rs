//! Each real server's version and settings, ready to paste.

use super::dataset::Dataset;
use super::{group_by, text};

pub(crate) struct ServerSettings {
    pub system: String,
    /// Such as `etcd 3.4.23 ran with these settings`.
    pub caption: String,
    pub lines: Vec<String>,
}

/// One for each set of settings that some cells ran with.
pub(crate) fn all(data: &Dataset) -> Vec<ServerSettings> {
    let users = group_by(data.entries.iter().filter_map(|entry| {
        let server = entry.measured()?.server.as_ref()?;
        Some(((&entry.cell.system, &server.version, &server.flags), entry))
    }));
    let describe =
        |((system, version, flags), cells): ((&String, &Option<_>, &Vec<String>), Vec<_>)| {
            let version = version.as_deref().unwrap_or("(version unknown)");
            let of_system = data.entries.iter().filter(|entry| entry.cell.system == *system);
            let scope = match of_system.count() == cells.len() {
                true => String::new(),
                false => format!(" for {}", data.name_of(&cells)),
            };
            let settings = if flags.is_empty() { "" } else { " with these settings" };
            let lines = flags.iter().flat_map(|flag| flag.split('\n')).map(text::printable);
            ServerSettings {
                system: system.clone(),
                caption: format!("{system} {version} ran{settings}{scope}"),
                lines: lines.collect(),
            }
        };
    users.into_iter().map(describe).collect()
}

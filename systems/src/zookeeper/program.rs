//! ZooKeeper's jars, and the JVM that runs them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::server::{Program, find_program, version_from};

const DEBIAN_JAR: &str = "/usr/share/java/zookeeper.jar";
const INSTALL: &str = "install ZooKeeper 3.6 or later (Debian and Ubuntu: `apt install \
                       zookeeper`), or name a release's folder with --zookeeper PATH";
const INSTALL_JAVA: &str = "install Java (Debian and Ubuntu: `apt install default-jre-headless`)";

const JVM_FLAGS: [&str; 9] = [
    // As `zkServer.sh` sets it.
    "-Xmx1000m",
    // Nodes share a few cores, which the optimising compiler and a parallel collector would fill.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    // A killed JVM would leave its counters in /tmp.
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Djdk.net.hosts.file=hosts",
    "-Dlogback.configurationFile=logback.xml",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    // This class logs each poll.
    "-Dorg.slf4j.simpleLogger.log.org.apache.zookeeper.server.NIOServerCnxn=warn",
];

/// The files that those flags name. With a hosts file, a look-up never waits for a name server.
/// Releases from 3.8 log through Logback, which by default logs every request.
pub(super) const JVM_FILES: [(&str, &str); 2] = [
    ("hosts", "127.0.0.1 localhost\n"),
    (
        "logback.xml",
        r#"<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%relative [%thread] %level %logger - %msg%n</pattern></encoder>
  </appender>
  <logger name="org.apache.zookeeper.server.NIOServerCnxn" level="WARN"/>
  <root level="INFO"><appender-ref ref="out"/></root>
</configuration>
"#,
    ),
];

pub(super) struct Installation {
    java: Program,
    pub(super) path: PathBuf,
    pub(super) version: String,
}

impl Installation {
    pub(super) fn find(given: Option<&Path>) -> Result<Self> {
        let path = std::path::absolute(given.unwrap_or(DEBIAN_JAR.as_ref()))?;
        ensure!(path.exists(), "{} was not found; {INSTALL}", path.display());
        let java = Program::new(find_program(None, &["java"], &[], INSTALL_JAVA)?)
            .without_env(|name| {
                matches!(name, "JAVA_TOOL_OPTIONS" | "JDK_JAVA_OPTIONS" | "_JAVA_OPTIONS")
            })
            .args(["-cp".into(), class_path(&path)?])
            .args(JVM_FLAGS);
        // This class is new in 3.6, as is the multi-read that digests use.
        let version =
            version_from(&java.clone().args(["org.apache.zookeeper.version.VersionInfoMain"]))
                .with_context(|| format!("{} is not ZooKeeper; {INSTALL}", path.display()))?;
        Ok(Self { java, path, version })
    }

    pub(super) fn server(&self, config_file: &str) -> Program {
        self.java.clone().args(["org.apache.zookeeper.server.quorum.QuorumPeerMain", config_file])
    }
}

/// Debian's jar names all that it needs except a logger.
fn class_path(path: &Path) -> Result<OsString> {
    let entries: [PathBuf; 2] = if path.is_dir() {
        [path.join("*"), path.join("lib/*")]
    } else {
        [path.to_owned(), path.with_file_name("slf4j-simple.jar")]
    };
    std::env::join_paths(entries).context("Java cannot load jars from a path with a colon in it")
}

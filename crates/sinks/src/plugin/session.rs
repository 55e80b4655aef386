//! One run of an executable, and the exchange of lines with it.

use std::process::Stdio;
use std::time::Duration;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::WriteError;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

use super::Connector;
use super::protocol::{BadReply, Description, Request, VERSION, read_reply};

const LONGEST_REPLY_BYTES: u64 = 32 << 20;
/// How long a process gets to exit once a pipe to it is closed.
const EXIT_WAIT: Duration = Duration::from_secs(2);

pub(super) enum Fault {
    /// It answered with an error, and can go on.
    Refused(WriteError),
    /// It crashed, hung or broke the protocol. Nothing that it says can be trusted any more.
    Broken(Reason),
}

impl From<Fault> for WriteError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Refused(error) => error,
            Fault::Broken(reason) => Self::Unavailable(reason),
        }
    }
}

pub(super) struct Session {
    connector: Connector,
    process: Process,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    last_id: u64,
}

/// Dropping it kills the process, and whatever that has started.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        // There is an id only until it is waited for, so the group cannot be another's.
        if let Some(group) = self
            .0
            .id()
            .and_then(|id| Pid::from_raw(id.try_into().ok()?))
        {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

impl Session {
    /// Asks for the description at every start, because the file may have been replaced.
    pub async fn start(connector: &Connector) -> Result<(Self, Description), Fault> {
        let path = &connector.executable;
        let mut command = Command::new(path);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        for (name, value) in &connector.environment {
            command.env(name, value.expose());
        }
        // In a group of its own, so that Ctrl-C lets it finish the batches in hand.
        let mut child = command.process_group(0).spawn().map_err(|cause| {
            connector.broken(format_args!(
                "cannot be started from {}: {cause}",
                path.display()
            ))
        })?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (input, output) = pipes.ok_or_else(|| connector.broken("has no pipes"))?;
        let mut session = Self {
            connector: connector.clone(),
            process: Process(child),
            input,
            output: BufReader::new(output),
            last_id: 0,
        };
        let said: Description = session.ask(Request::Describe).await?;
        let problem = if said.protocol != VERSION {
            format!(
                "speaks protocol {}, and this program speaks {VERSION}",
                said.protocol
            )
        } else if said.name != connector.name {
            format!(
                "calls itself {:?}; the two names must be the same",
                said.name
            )
        } else if connector.must_be_production_ready && !said.production_ready {
            "is not production_ready; to use it, set plugins.require_production_ready to false"
                .into()
        } else {
            return Ok((session, said));
        };
        Err(connector.broken(problem))
    }

    pub async fn ask<T: DeserializeOwned>(&mut self, request: Request<'_>) -> Result<T, Fault> {
        self.last_id += 1;
        let (op, patience) = (request.op(), self.connector.timeout);
        let problem = match timeout(patience, self.exchange(request.line(self.last_id))).await {
            Err(_) => format!("did not answer `{op}` within {} ms", patience.as_millis()),
            Ok(None) => match timeout(EXIT_WAIT, self.process.0.wait()).await {
                Ok(Ok(status)) => format!("ended ({status}) before it answered `{op}`"),
                _ => format!("closed a pipe before it answered `{op}`"),
            },
            Ok(Some(line)) => match read_reply(&line, self.last_id) {
                Ok(reply) => return Ok(reply),
                Err(BadReply::Refusal(error)) => return Err(Fault::Refused(error)),
                Err(BadReply::Breach(what)) => format!("answered `{op}` with {what}"),
            },
        };
        Err(self.connector.broken(problem))
    }

    /// Both at once, or a process that prints without reading would block us. `None` if it is gone.
    async fn exchange(&mut self, request: String) -> Option<Vec<u8>> {
        let mut reply = Vec::new();
        let mut output = (&mut self.output).take(LONGEST_REPLY_BYTES);
        let sending = self.input.write_all(request.as_bytes());
        let (_, length) = tokio::try_join!(sending, output.read_until(b'\n', &mut reply)).ok()?;
        (length > 0).then_some(reply)
    }

    /// Closes its input, which tells it to exit.
    pub async fn end(mut self) {
        drop(self.input);
        drop(timeout(EXIT_WAIT, self.process.0.wait()).await);
    }
}

//! RFC 5424 messages, with each metric as structured data.

use nats_sink_model::config::Int;
use nats_sink_model::config::setting::First;
use nats_sink_model::metrics::Row;
use nats_sink_model::record::Reason;
use nats_sink_model::{choice, text};

use crate::export::{Datagrams, Exporter, Plan, datagram_section};
use crate::number::number_text;
use crate::policy::Approved;
use crate::policy::text::{printable, word};

choice! {
    /// In the order of their numbers.
    pub enum Facility {
        Kern = "kern", User = "user", Mail = "mail", Daemon = "daemon", Auth = "auth", Syslog = "syslog",
        Lpr = "lpr", News = "news", Uucp = "uucp", Cron = "cron", Authpriv = "authpriv", Ftp = "ftp",
        Ntp = "ntp", Audit = "audit", Alert = "alert", Clock = "clock",
        Local0 = "local0", Local1 = "local1", Local2 = "local2", Local3 = "local3",
        Local4 = "local4", Local5 = "local5", Local6 = "local6", Local7 = "local7",
    }
}

choice! {
    /// In the order of their numbers.
    pub enum Severity {
        Emergency = "emergency", Alert = "alert", Critical = "critical", Error = "error",
        Warning = "warning", Notice = "notice", Info = "info", Debug = "debug",
    }
}

text! { pub struct Hostname = |text| printable(text, 255) }
text! { pub struct AppName = |text| printable(text, 48) }
text! { pub struct ProcessId = |text| printable(text, 128) }
text! { pub struct MessageId = |text| printable(text, 32) }
text! { pub struct DataId = |text| word(text, 32, First::Any, "-.:@_") }

datagram_section! {
    Syslog, port 514, {
        facility: Facility = "local0",
        severity: Severity = "info",
        hostname: Hostname = "-",
        app_name: AppName = "nats-sinks",
        procid: ProcessId = "-",
        msgid: MessageId = "metrics",
        structured_data_id: DataId = "nats_sinks",
        max_message_bytes: Int<128, 8192> = 1024,
    }
}

impl Exporter for Syslog {
    const TITLE: &str = "Syslog";
    const SECTION: &str = "syslog";

    fn plan(&self, approved: &Approved) -> Result<Plan, Reason> {
        Ok(Plan::Datagrams(Datagrams {
            socket: self.socket()?,
            lines: approved
                .rows()
                .iter()
                .map(|row| self.message(approved, row))
                .collect(),
            limit: ("max_message_bytes", self.max_message_bytes.usize()),
            unit: "messages",
        }))
    }
}

impl Syslog {
    /// Names and labels are plain words, so no value needs escaping.
    fn message(&self, approved: &Approved, row: &Row) -> String {
        let Self {
            hostname,
            app_name,
            procid,
            msgid,
            structured_data_id,
            ..
        } = self;
        let priority = self.facility as u8 * 8 + self.severity as u8;
        let (time, namespace) = (approved.time_text(), &approved.namespace);
        let (metric, kind, value) = (row.name(), row.kind, number_text(row.value));
        // A parameter's name may have 32 characters.
        let label = |(name, value)| format!(" label_{name:.26}=\"{value}\"");
        let worker = approved
            .worker_id
            .iter()
            .map(|id| format!(" {}=\"{id}\"", super::WORKER_ID));
        let labels: String = worker.chain(row.labels.iter().map(label)).collect();
        format!(
            "<{priority}>1 {time} {hostname} {app_name} {procid} {msgid} [{structured_data_id} \
             metric=\"{metric}\" kind=\"{kind}\" value=\"{value}\" namespace=\"{namespace}\" \
             profile=\"syslog\"{labels}] -"
        )
    }
}

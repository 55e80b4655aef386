//! Whether the NATS user may do what a worker does, found out without doing it.
//!
//! The server checks a permission before it reads a request, so a request that it can only refuse
//! shows the permission. A dead letter or a subscription has no such harmless form, so those are
//! judged from the server's list of the user's permissions.

use async_nats::Request;
use nats_sink_model::record::{Reason, SubjectPattern};
use serde::Deserialize;

use super::Finding;
use crate::api::{Api, ApiError, REQUEST_TIMEOUT, read_answer};
use crate::config::Sections;
use crate::connection::Connection;
use crate::consumer::{Consumer, Settings};

const USER_INFO: &str = "$SYS.REQ.USER.INFO";
const BROKEN_JSON: &str = "{";
/// A progress signal for sequence 0, which no message has.
const NO_MESSAGE: (&str, &str) = ("1.0.0.0.0", "+WPI");
const GRANT: &str = "Grant that permission";

pub(super) struct Needs<'a> {
    pub consumer: &'a Consumer,
    pub sections: &'a Sections<'a>,
    /// What a worker would send to create or update the consumer.
    pub submission: Option<Settings>,
}

impl Needs<'_> {
    pub async fn check(&self) -> Vec<Finding> {
        let consumer = self.consumer;
        let mut denials = Vec::new();
        if !self.sections.push.enabled {
            denials.extend(self.api_denial(&consumer.endpoint("MSG.NEXT")).await);
        }
        if let Some(settings) = &self.submission
            && let Some(denial) = self.api_denial(&consumer.create_endpoint(settings)).await
        {
            denials.extend(if self.sections.nats.durable {
                self.api_denial(&consumer.endpoint("DURABLE.CREATE")).await
            } else {
                Some(denial)
            });
        }
        // A denied inbox is the answer to every request.
        denials.dedup();
        let denied = |denial| Finding::error(denial, GRANT);
        let mut findings: Vec<_> = denials.into_iter().map(denied).collect();
        let acks = self.acks().await;
        if let Some(acks) = acks.filter(|it| findings.iter().all(|seen| seen.message != it.message))
        {
            findings.push(acks);
        }
        if findings.is_empty() {
            findings.push(Finding::ok("the user may make the requests of a worker"));
        }
        findings.extend(self.listed().await);
        findings
    }

    async fn denial(&self, subject: &str, body: &'static str) -> Option<Reason> {
        let request = Request::new().payload(body.into());
        let api = &self.consumer.api;
        match api.request(subject, request, REQUEST_TIMEOUT).await {
            Err(ApiError::Denied(reason)) => Some(reason),
            _ => None,
        }
    }

    async fn api_denial(&self, endpoint: &str) -> Option<Reason> {
        self.denial(&self.consumer.api.subject(endpoint), BROKEN_JSON)
            .await
    }

    async fn acks(&self) -> Option<Finding> {
        let (Consumer { stream, name, .. }, (numbers, word)) = (self.consumer, NO_MESSAGE);
        let short = format!("$JS.ACK.{stream}.{name}.{numbers}");
        let long = format!("$JS.ACK._._.{stream}.{name}.{numbers}");
        let denial = self.denial(&short, word).await?;
        Some(match self.denial(&long, word).await {
            Some(_) => Finding::error(denial, GRANT),
            None => Finding::warning(denial, "Grant it, unless the server uses js_ack_fc_v2"),
        })
    }

    async fn listed(&self) -> Vec<Finding> {
        let Sections { push, .. } = self.sections;
        let letters = self.sections.dead_letter.active_subject();
        let pushes = push.deliver_subject.as_deref().filter(|_| push.enabled);
        let wanted = [("publish", letters.as_deref()), ("subscribe", pushes)];
        let wanted = Vec::from_iter(wanted.into_iter().flat_map(|(verb, to)| Some((verb, to?))));
        if wanted.is_empty() {
            return Vec::new();
        }
        let user = UserInfo::read(&self.consumer.api).await;
        let judge = |(verb, subject): (&str, &str)| {
            let action = format!("{verb} to \"{subject}\"");
            match &user {
                Ok(user) if user.may(verb, subject) => {
                    Finding::ok(format_args!("the user may {action}"))
                }
                Ok(_) => Finding::error(
                    format_args!("the NATS user lacks the permission to {action}"),
                    GRANT,
                ),
                Err(error) => Finding::skipped(
                    format_args!("cannot tell whether the user may {action}: {error}"),
                    format_args!("Let it publish to {USER_INFO}, on nats-server 2.10 or later"),
                ),
            }
        };
        wanted.into_iter().map(judge).collect()
    }
}

/// Fails if the server's list says that the user may not read the stream's messages. Trying would
/// put a violation into the server's log.
pub async fn check_may_browse(connection: &Connection, stream: &str) -> Result<(), Reason> {
    let api = Api::new(connection);
    let subject = api.subject(&format!("STREAM.MSG.GET.{stream}"));
    match UserInfo::read(&api).await {
        Ok(user) if !user.may("publish", &subject) => {
            Err(format!("the NATS user lacks the permission to publish to \"{subject}\"").into())
        }
        _ => Ok(()),
    }
}

#[derive(Deserialize)]
struct UserInfo {
    data: User,
}

#[derive(Deserialize)]
struct User {
    permissions: Option<Permissions>,
}

#[derive(Deserialize)]
struct Permissions {
    publish: Option<Rules>,
    subscribe: Option<Rules>,
}

#[derive(Deserialize)]
struct Rules {
    allow: Option<Vec<String>>,
    deny: Option<Vec<String>>,
}

impl UserInfo {
    async fn read(api: &Api) -> Result<Self, ApiError> {
        let answer = api.request(USER_INFO, Request::new(), REQUEST_TIMEOUT);
        read_answer(&answer.await?)
    }

    fn may(&self, verb: &str, subject: &str) -> bool {
        let permissions = self.data.permissions.as_ref();
        let rules = permissions.and_then(|permissions| match verb {
            "publish" => permissions.publish.as_ref(),
            _ => permissions.subscribe.as_ref(),
        });
        let matches = |rule: &str| SubjectPattern::new(rule).is_ok_and(|it| it.matches(subject));
        // A rule may name a queue group after its subject.
        let allows = |rule: &String| rule.split(' ').next().is_some_and(matches);
        rules.is_none_or(|Rules { allow, deny }| {
            allow.as_ref().is_none_or(|list| list.iter().any(allows))
                && !deny.iter().flatten().any(|rule| matches(rule))
        })
    }
}

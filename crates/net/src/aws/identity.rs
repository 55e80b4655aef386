//! Chooses the one identity that the environment and the profiles name, and logs in as it.
//!
//! The order is that of AWS's own tools. The choice is made before anything is tried, so an
//! identity that fails is never replaced by the next.

use std::fmt;

use nats_sink_model::record::Reason;
use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, AssumeRoleWithWebIdentityCredentialProvider, Credential,
    ECSCredentialProvider, IMDSv2CredentialProvider, ProcessCredentialProvider, RequestSigner,
    SSOCredentialProvider, StaticCredentialProvider,
};
use reqsign_core::{Context, ProvideCredential, Signer};

use super::domain;
use super::profiles::{Profiles, Section};
use crate::client::with_causes;

const USUAL_SESSION_NAME: &str = "nats-sink";
const LONGEST_ROLE_CHAIN: usize = 16;

#[derive(derive_more::Display)]
#[display("{source}")]
pub(super) struct Identity {
    source: Source,
    /// Assumed in turn, each with the credentials of the one before.
    roles: Vec<Role>,
}

#[derive(derive_more::Display)]
enum Source {
    #[display("the access key")]
    Keys(Credential),
    #[display("web identity for {}", role.arn)]
    WebIdentity { role: Role, token_file: String },
    #[display("SSO in the profile {profile:?}")]
    Sso { profile: String },
    #[display("credential_process")]
    Process { command: String },
    #[display("the container's role")]
    Container,
    #[display("the instance's role")]
    Instance,
}

struct Role {
    arn: String,
    session_name: String,
    external_id: Option<String>,
    duration_seconds: Option<u32>,
}

/// What a login needs beside the identity.
pub(super) struct Login<'a> {
    pub context: &'a Context,
    pub profiles: &'a Profiles,
    /// Keeps the tokens that it has renewed.
    pub sso: &'a SSOCredentialProvider,
    pub region: &'a str,
}

impl From<Source> for Identity {
    fn from(source: Source) -> Self {
        let roles = Vec::new();
        Self { source, roles }
    }
}

impl Identity {
    /// The identity that the variables or the selected profile name, if they name one.
    pub fn configured(profiles: &Profiles) -> Result<Option<Self>, Reason> {
        let variable = |name: &str| profiles.variable(name);
        if let Some(keys) = keys(variable, "the environment")? {
            return Ok(Some(keys.into()));
        }
        let profile = profiles.profile(&profiles.selected).ok();
        let has_role = profile.is_some_and(|profile| profile.contains_key("role_arn"));
        match variable("web_identity_token_file") {
            Some(token_file) if !has_role => {
                let role = Role::of(variable)?;
                let role = role.ok_or("AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN")?;
                Ok(Some(Source::WebIdentity { role, token_file }.into()))
            }
            _ if profile.is_none() => Ok(None),
            _ => Self::of_profile(profiles, &profiles.selected, 0),
        }
    }

    pub fn of_selected_profile(profiles: &Profiles) -> Result<Self, Reason> {
        Self::required_of(profiles, &profiles.selected, 0)
    }

    /// The container's role where there is one, and else the instance's.
    pub fn of_machine(profiles: &Profiles) -> Self {
        let names = ["relative_uri", "full_uri"].map(|end| format!("container_credentials_{end}"));
        if names.iter().any(|name| profiles.variable(name).is_some()) {
            Source::Container.into()
        } else {
            Source::Instance.into()
        }
    }

    /// True if finding it again only reads files.
    pub fn is_local(&self) -> bool {
        matches!(self.source, Source::Keys(_)) && self.roles.is_empty()
    }

    fn required_of(profiles: &Profiles, name: &str, depth: usize) -> Result<Self, Reason> {
        let identity = Self::of_profile(profiles, name, depth)?;
        identity.ok_or_else(|| format!("the AWS profile {name:?} names no credentials").into())
    }

    fn of_profile(profiles: &Profiles, name: &str, depth: usize) -> Result<Option<Self>, Reason> {
        let (profile, place) = (profiles.profile(name)?, format!("the profile {name:?}"));
        let entry = |name: &str| profile.get(name).cloned();
        let own_keys = || keys(|name| entry(&format!("aws_{name}")), &place);
        // A source's keys come before its role, so that a profile can be its own source.
        if depth > 0
            && let Some(keys) = own_keys()?
        {
            return Ok(Some(keys.into()));
        }
        if let Some(role) = Role::of(entry)? {
            return Self::of_role(profiles, (profile, &place), role, depth).map(Some);
        }
        if entry("web_identity_token_file").is_some() {
            return Err(format!("{place} has web_identity_token_file, but no role_arn").into());
        }
        let source = if profile.keys().any(|key| key.starts_with("sso_")) {
            let profile = name.to_owned();
            Some(Source::Sso { profile })
        } else {
            own_keys()?.or(entry("credential_process").map(|command| Source::Process { command }))
        };
        let is_named = |key: &&str| profile.contains_key(*key);
        let stray = ["login_session", "source_profile", "credential_source"];
        match (source, stray.into_iter().find(is_named)) {
            (None, Some("login_session")) => Err(Reason::new(format_args!(
                "login_session in {place} is not supported; use a credential_process that runs \
                 `aws configure export-credentials`"
            ))),
            (None, Some(key)) => Err(format!("{place} has {key}, but no role_arn").into()),
            (source, _) => Ok(source.map(Self::from)),
        }
    }

    fn of_role(
        profiles: &Profiles,
        (profile, place): (&Section, &str),
        role: Role,
        depth: usize,
    ) -> Result<Self, Reason> {
        let entry = |name: &str| profile.get(name).map(String::as_str);
        let refusal = |problem: &str| Reason::from(format!("{place} {problem}"));
        let token_file = match (entry("source_profile"), entry("credential_source")) {
            (None, None) => profiles.variable("web_identity_token_file"),
            _ => None,
        };
        let own_token_file = entry("web_identity_token_file").map(str::to_owned);
        if let Some(token_file) = own_token_file.or(token_file) {
            return Ok(Source::WebIdentity { role, token_file }.into());
        }
        if entry("mfa_serial").is_some() {
            return Err(refusal("has mfa_serial, and nobody is here to type a code"));
        }
        let kind = entry("credential_source").map(str::to_lowercase);
        let mut identity = match (entry("source_profile"), kind.as_deref()) {
            _ if depth > LONGEST_ROLE_CHAIN => Err(refusal("is in a circle of source_profile")),
            (Some(source), None) => Self::required_of(profiles, source, depth + 1),
            (None, Some("environment")) => keys(|name| profiles.variable(name), "the environment")?
                .map(Self::from)
                .ok_or_else(|| refusal("needs AWS_ACCESS_KEY_ID for its credential_source")),
            (None, Some("ecscontainer")) => Ok(Source::Container.into()),
            (None, Some("ec2instancemetadata")) => Ok(Source::Instance.into()),
            _ => Err(refusal(
                "has role_arn, so it needs one of source_profile, web_identity_token_file and a \
                 credential_source of Environment, EcsContainer or Ec2InstanceMetadata",
            )),
        }?;
        identity.roles.push(role);
        Ok(identity)
    }

    pub async fn log_in(self, login: &Login<'_>) -> Result<Credential, Reason> {
        let mut credential = self.source.log_in(login).await?;
        for role in self.roles {
            credential = role.assume(&credential, login).await?;
        }
        Ok(credential)
    }
}

/// Half a pair is an error, and not a reason to look elsewhere.
fn keys(entry: impl Fn(&str) -> Option<String>, place: &str) -> Result<Option<Source>, Reason> {
    match (entry("access_key_id"), entry("secret_access_key")) {
        (None, None) => Ok(None),
        (Some(access_key_id), Some(secret_access_key)) => Ok(Some(Source::Keys(Credential {
            access_key_id,
            secret_access_key,
            session_token: entry("session_token").or_else(|| entry("security_token")),
            expires_in: None,
        }))),
        _ => Err(Reason::new(format_args!(
            "{place} has only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        ))),
    }
}

impl Source {
    async fn log_in(&self, login: &Login<'_>) -> Result<Credential, Reason> {
        match self {
            Self::Keys(keys) => Ok(keys.clone()),
            Self::WebIdentity { role, token_file } => {
                let file = login.context.expand_home_dir(token_file);
                let mut provider = AssumeRoleWithWebIdentityCredentialProvider::new()
                    .with_role_arn(&role.arn)
                    .with_web_identity_token_file(file.as_ref().unwrap_or(token_file))
                    .with_role_session_name(role.session_name.clone())
                    .with_sts_endpoint(login.sts_endpoint()?);
                if let Some(seconds) = role.duration_seconds {
                    provider = provider.with_duration_seconds(seconds);
                }
                login.ask(provider, self).await
            }
            Self::Sso { profile } => {
                let mut provider = login.sso.clone().with_profile(profile);
                if let Some(url) = login.profiles.endpoint_url("sso")? {
                    let url = url.trim_end_matches('/');
                    provider = provider.with_endpoint(format!("{url}/federation/credentials"));
                }
                login.ask(provider, self).await
            }
            Self::Process { command } => {
                let provider = ProcessCredentialProvider::new().with_command(command);
                login.ask(provider, self).await
            }
            Self::Container => login.ask(ECSCredentialProvider::new(), self).await,
            Self::Instance => login.ask(IMDSv2CredentialProvider::new(), self).await,
        }
    }
}

impl Role {
    fn of(entry: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, Reason> {
        let Some(arn) = entry("role_arn") else {
            return Ok(None);
        };
        let seconds = entry("duration_seconds").map(|text| text.parse());
        let unreadable = |_| format!("duration_seconds of the role {arn} is no whole number");
        Ok(Some(Self {
            duration_seconds: seconds.transpose().map_err(unreadable)?,
            session_name: entry("role_session_name").unwrap_or_else(|| USUAL_SESSION_NAME.into()),
            external_id: entry("external_id"),
            arn,
        }))
    }

    async fn assume(self, source: &Credential, login: &Login<'_>) -> Result<Credential, Reason> {
        let mut keys =
            StaticCredentialProvider::new(&source.access_key_id, &source.secret_access_key);
        if let Some(token) = &source.session_token {
            keys = keys.with_session_token(token);
        }
        let scope = RequestSigner::new("sts", login.region);
        let signer = Signer::new(login.context.clone(), keys, scope);
        let mut provider = AssumeRoleCredentialProvider::new(self.arn.clone(), signer)
            .with_role_session_name(self.session_name)
            .with_region(login.region.to_owned())
            .with_sts_endpoint(login.sts_endpoint()?);
        if let Some(id) = self.external_id {
            provider = provider.with_external_id(id);
        }
        if let Some(seconds) = self.duration_seconds {
            provider = provider.with_duration_seconds(seconds);
        }
        login.ask(provider, format!("the role {}", self.arn)).await
    }
}

impl Login<'_> {
    fn sts_endpoint(&self) -> Result<String, Reason> {
        let regional = || format!("https://sts.{}.{}", self.region, domain(self.region));
        Ok(self.profiles.endpoint_url("sts")?.unwrap_or_else(regional))
    }

    async fn ask(
        &self,
        provider: impl ProvideCredential<Credential = Credential>,
        source: impl fmt::Display,
    ) -> Result<Credential, Reason> {
        match provider.provide_credential(self.context).await {
            Ok(Some(credential)) => Ok(credential),
            Ok(None) => Err(format!("{source} is turned off or not set up").into()),
            Err(error) => Err(format!("{source} failed: {}", with_causes(&error).trim()).into()),
        }
    }
}

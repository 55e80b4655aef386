//! Keeps the credentials, and finds them again when they expire, change or are refused.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::record::Reason;
use parking_lot::Mutex;
use reqsign_aws_v4::{Credential, SSOCredentialProvider};
use reqsign_core::{Context, SigningCredential};
use tokio::time::{Instant, timeout};

use super::AwsCredentials;
use super::identity::{Identity, Login};
use super::profiles::Profiles;

const LONGEST_LOGIN: Duration = Duration::from_secs(30);
/// Credentials are used for this long, so that many refused requests cause one login.
pub(super) const SHORTEST_USE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct CredentialCache {
    credentials: AwsCredentials,
    context: Context,
    sso: SSOCredentialProvider,
    pub longest_login: Duration,
    held: Mutex<Option<Held>>,
    /// One request logs in while the others wait.
    logins: tokio::sync::Mutex<Logins>,
}

#[derive(Debug)]
struct Held {
    credential: Arc<Credential>,
    since: Instant,
    /// Keys in a file may be replaced at any time, and name no expiry.
    is_in_doubt: bool,
}

#[derive(Debug, Default)]
struct Logins {
    /// Those who waited for a login share its failure, so that none waits for a second.
    last_failure: Option<(Instant, Reason)>,
    /// A file that is being rewritten names no identity, and the machine's must not stand in.
    was_configured: bool,
}

impl CredentialCache {
    pub fn new(credentials: AwsCredentials, context: Context) -> Self {
        Self {
            credentials,
            context,
            sso: SSOCredentialProvider::new(),
            longest_login: LONGEST_LOGIN,
            held: Mutex::default(),
            logins: tokio::sync::Mutex::default(),
        }
    }

    /// A role is assumed in `region`, unless the profile has one.
    pub async fn credential(&self, region: &str) -> Result<Arc<Credential>, Reason> {
        if let Some(credential) = self.fresh() {
            return Ok(credential);
        }
        let asked_at = Instant::now();
        let mut logins = self.logins.lock().await;
        match (self.fresh(), &logins.last_failure) {
            (Some(credential), _) => return Ok(credential),
            (None, Some((at, reason))) if *at > asked_at => return Err(reason.clone()),
            _ => {}
        }
        // Boxed, so that the rare login does not weigh on the future of every request.
        let found = Box::pin(self.log_in(region, &mut logins)).await;
        let found = found.map_err(|cause| Reason::from(format!("no AWS credentials: {cause}")));
        logins.last_failure = found
            .as_ref()
            .err()
            .map(|why| (Instant::now(), why.clone()));
        let held = found?;
        Ok(Arc::clone(&self.held.lock().insert(held).credential))
    }

    pub fn doubt(&self) {
        if let Some(held) = &mut *self.held.lock() {
            held.is_in_doubt = true;
        }
    }

    fn fresh(&self) -> Option<Arc<Credential>> {
        let held = self.held.lock();
        let held = held.as_ref()?;
        let is_sound = !held.is_in_doubt && held.credential.is_valid();
        (is_sound || held.since.elapsed() < SHORTEST_USE).then(|| Arc::clone(&held.credential))
    }

    async fn log_in(&self, region: &str, logins: &mut Logins) -> Result<Held, Reason> {
        let held = |credential, is_in_doubt| Held {
            credential: Arc::new(credential),
            since: Instant::now(),
            is_in_doubt,
        };
        if let Some(keys) = self.credentials.keys() {
            return Ok(held(keys, false));
        }
        let profiles = Profiles::read(&self.context, self.credentials.profile())?;
        let identity = self.choose(&profiles, logins)?;
        let (is_local, name) = (identity.is_local(), identity.to_string());
        let own_region = profiles.region();
        let login = Login {
            context: &self.context,
            profiles: &profiles,
            sso: &self.sso,
            region: own_region.as_deref().unwrap_or(region),
        };
        let late = |_| format!("{name} gave none within {:?}", self.longest_login);
        let credential = timeout(self.longest_login, identity.log_in(&login)).await;
        Ok(held(credential.map_err(late)??, is_local))
    }

    fn choose(&self, profiles: &Profiles, logins: &mut Logins) -> Result<Identity, Reason> {
        if self.credentials.profile().is_some() {
            return Identity::of_selected_profile(profiles);
        }
        let configured = Identity::configured(profiles);
        logins.was_configured |= !matches!(configured, Ok(None));
        match configured? {
            Some(identity) => Ok(identity),
            None if logins.was_configured => Identity::of_selected_profile(profiles),
            None => Ok(Identity::of_machine(profiles)),
        }
    }
}

//! A container in Azure Blob Storage.

mod account;
mod container;
mod protocol;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use nats_sink_model::config::Secret;
use nats_sink_model::record::Reason;
use object_store::azure::MicrosoftAzureBuilder;

use crate::bucket::transport::{Transport, no_retries};
use crate::bucket::{Bucket, login};
use crate::endpoint::Endpoint;
use crate::{Client, ClientOptions};
use account::Account;
use container::Container;
use protocol::AzureProtocol;

/// What is `None` comes from the variables that Azure's own tools read.
#[derive(Clone, Debug, Default)]
pub struct AzureSettings {
    pub container: String,
    pub account: Option<String>,
    /// Without a path.
    pub endpoint_url: Option<Endpoint>,
    /// These two are for the endpoint of a connection string.
    pub allows_http: bool,
    pub allows_http_to_loopback: bool,
    pub login: Option<AzureLogin>,
    pub tenant_id: Option<String>,
    pub client_id: Option<String>,
    pub client: ClientOptions,
}

#[derive(Clone, Debug)]
pub enum AzureLogin {
    ConnectionString(Secret),
    AccountKey(Secret),
    Sas(Secret),
    ClientSecret(Secret),
    /// The path of a workload identity's token, which is read at each login.
    FederatedToken(Secret),
}

/// Gives the value of an environment variable.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl AzureSettings {
    /// The name of the storage account, wherever it is given.
    pub fn account_name(&self) -> Result<String, Reason> {
        Ok(Account::find(self, &login::variable)?.name)
    }

    /// Does not touch the store.
    pub fn open(self) -> Result<Bucket, Reason> {
        self.open_with(&login::variable)
    }

    fn open_with(self, variables: Variables<'_>) -> Result<Bucket, Reason> {
        let account = Account::find(&self, variables)?;
        let builder = MicrosoftAzureBuilder::new()
            .with_account(&account.name)
            .with_container_name(&self.container)
            .with_endpoint(account.url.to_string())
            .with_retry(no_retries());
        let (logged_in, advice) = account.log_in(builder.clone(), &self, variables)?;
        // The cause is left out, because it quotes a part of the key.
        let logged_in = logged_in.with_http_connector(login::transport()).build();
        let logged_in = logged_in.map_err(|_| "the Azure account key is not in base64")?;
        let protocol = Arc::new(AzureProtocol {
            credentials: Arc::clone(logged_in.credentials()),
            account,
            advice,
        });
        let transport = Transport {
            client: Arc::new(Client::new(self.client)),
            protocol: Arc::clone(&protocol) as _,
        };
        let blobs = builder
            .with_credentials(Arc::clone(&protocol.credentials))
            .with_skip_signature(true)
            .with_http_connector(transport.clone());
        Ok(Bucket::new(Container {
            name: self.container,
            blobs: blobs.build().map_err(Reason::new)?,
            protocol,
            transport,
        }))
    }
}

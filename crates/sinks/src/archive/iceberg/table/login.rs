//! How requests prove who sends them.

use nats_sink_model::record::Reason;
use nats_sink_net::aws::Aws;
use nats_sink_net::endpoint::{AuthMode, Bearer, Endpoint, TokenFields};
use nats_sink_net::http::Request;
use nats_sink_net::http::header::AUTHORIZATION;
use nats_sink_net::{Bytes, ClientOptions};

use crate::archive::ArchiveConfig;
use crate::archive::iceberg::IcebergConfig;

pub(super) const AGENT: &str = concat!("nats-sink/", env!("CARGO_PKG_VERSION"));

pub(super) enum Login {
    None,
    Bearer(Bearer),
    Signed {
        aws: Box<Aws>,
        service: String,
        region: String,
    },
}

impl Login {
    /// `api` is the catalog's URL up to `/v1`.
    pub fn new(
        config: &IcebergConfig,
        archive: &ArchiveConfig,
        api: &str,
        options: &ClientOptions,
    ) -> Result<Self, Reason> {
        if let Some(service) = &config.sigv4_service {
            let aws = Box::new(Aws::new(&archive.access().credentials()?)?);
            let region = config.sigv4_region.as_deref();
            let region = region.or(archive.region_name.as_deref());
            let region = region.map(str::to_owned).or_else(|| aws.region());
            return Ok(Self::Signed {
                aws,
                service: service.to_string(),
                region: region.ok_or("iceberg.sigv4_region must be given, or AWS_REGION set")?,
            });
        }
        let auth_mode = match (&config.bearer_token_env, &config.oauth2_client_id_env) {
            (Some(_), _) => AuthMode::BearerTokenEnv,
            (None, Some(_)) => AuthMode::OAuth2ClientCredentials,
            (None, None) => return Ok(Self::None),
        };
        let own_tokens = Endpoint::new(&format!("{api}/oauth/tokens"))?;
        let usual_scope = config.oauth2_token_url.is_none().then_some("catalog");
        let fields = TokenFields {
            auth_mode,
            bearer_token_env: config.bearer_token_env.as_ref(),
            oauth2_token_url: config.oauth2_token_url.as_ref().or(Some(&own_tokens)),
            oauth2_client_id_env: config.oauth2_client_id_env.as_ref(),
            oauth2_client_secret_env: config.oauth2_client_secret_env.as_ref(),
            oauth2_scope: config.oauth2_scope.as_deref().or(usual_scope),
        };
        let bearer = Bearer::new(&fields, AGENT, options.timeout)?;
        Ok(Self::Bearer(bearer.with_client(options.clone())))
    }

    pub async fn authorize(&self, mut request: Request<Bytes>) -> Result<Request<Bytes>, Reason> {
        match self {
            Self::None => {}
            Self::Bearer(bearer) => {
                let token = bearer.header().await?;
                request.headers_mut().insert(AUTHORIZATION, token);
            }
            Self::Signed {
                aws,
                service,
                region,
            } => request = aws.sign(service, region, request).await?,
        }
        Ok(request)
    }

    /// Drops credentials that were refused. Says whether the next may differ.
    pub async fn renew(&self) -> bool {
        match self {
            Self::None => false,
            Self::Bearer(bearer) => bearer.forget().await,
            Self::Signed { aws, .. } => {
                aws.doubt_credentials();
                true
            }
        }
    }
}

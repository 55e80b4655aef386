//! Trades a compute instance's certificate for a session token.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::KeyPair;
use aws_lc_rs::{digest, rsa};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::Request;
use nats_sink_model::json::Json;
use nats_sink_model::record::Reason;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::Key;
use crate::{Client, ClientOptions};

const METADATA: &str = "http://169.254.169.254/opc/v2";

pub(super) async fn session_key() -> Result<Key, Reason> {
    let traded = trade(&Client::new(ClientOptions::default())).await;
    traded.map_err(|cause| format!("found no OCI instance principal: {cause}").into())
}

async fn trade(client: &Client) -> Result<Key, Reason> {
    let leaf = metadata(client, "identity/cert.pem").await?;
    let leaf = CertificateDer::from_pem_slice(&leaf).map_err(|_| "its certificate is not PEM")?;
    let chain = metadata(client, "identity/intermediate.pem").await?;
    let chain = CertificateDer::pem_slice_iter(&chain)
        .flatten()
        .map(|der| BASE64_STANDARD.encode(der));
    let tenancy = tenancy(&leaf).ok_or("its certificate names no tenancy")?;
    let fingerprint = digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, &leaf);
    let fingerprint: Vec<_> = fingerprint
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02X}"))
        .collect();
    let pair = rsa::KeyPair::generate(rsa::KeySize::Rsa2048).map_err(Reason::new)?;
    let public = pair.public_key().as_der().map_err(Reason::new)?;
    let body = Json::object([("intermediateCertificates", Json::array(chain))])
        .with("certificate", BASE64_STANDARD.encode(&leaf))
        .with("publicKey", BASE64_STANDARD.encode(public.as_ref()));
    let id = format!("{tenancy}/fed-x509/{}", fingerprint.join(":"));
    let own = Key {
        signs_host: false,
        ..Key::from_pem(id, &metadata(client, "identity/key.pem").await?, None)?
    };
    let request = Request::post(format!("{}/v1/x509", auth_service(client).await?));
    let request = own.sign(request.body(body.to_string().into()).map_err(Reason::new)?)?;
    let token = text_in(&fetch(client, &request).await?, "token")?;
    Ok(Key {
        id: Key::session_id(&token),
        pair,
        signs_host: true,
    })
}

/// OCI's own SDKs read the same variables.
fn overridden(variable: &str) -> Option<String> {
    let url = std::env::var(variable).ok()?;
    Some(url.trim().trim_end_matches('/').to_owned()).filter(|url| !url.is_empty())
}

async fn auth_service(client: &Client) -> Result<String, Reason> {
    if let Some(url) = overridden("OCI_SDK_AUTH_CLIENT_REGION_URL") {
        return Ok(url);
    }
    let place = metadata(client, "instance/regionInfo").await?;
    Ok(format!(
        "https://auth.{}.{}",
        text_in(&place, "regionIdentifier")?,
        text_in(&place, "realmDomainComponent")?
    ))
}

async fn metadata(client: &Client, path: &str) -> Result<Bytes, Reason> {
    let base = overridden("OCI_METADATA_BASE_URL").unwrap_or_else(|| METADATA.into());
    let request = Request::get(format!("{base}/{path}")).header("authorization", "Bearer Oracle");
    fetch(client, &request.body(Bytes::new()).map_err(Reason::new)?).await
}

async fn fetch(client: &Client, request: &Request<Bytes>) -> Result<Bytes, Reason> {
    let response = client.send(request).await?;
    if !response.status.is_success() {
        let (path, status) = (request.uri().path(), response.status.as_u16());
        return Err(format!("{path} returned HTTP status {status}").into());
    }
    response.body
}

fn text_in(answer: &[u8], key: &str) -> Result<String, Reason> {
    let document = Json::parse(answer).unwrap_or_default();
    let text = document.get(key).and_then(Json::as_str);
    Ok(text
        .ok_or_else(|| format!("an answer has no {key}"))?
        .to_owned())
}

/// It is a whole string in the subject. DER puts a string's length in the byte before it, for any
/// length that an OCID has.
fn tenancy(certificate: &[u8]) -> Option<&str> {
    ["opc-tenant:", "opc-identity:"]
        .into_iter()
        .find_map(|mark| {
            let start = certificate
                .windows(mark.len())
                .position(|bytes| bytes == mark.as_bytes())?;
            let length = usize::from(*certificate.get(start.checked_sub(1)?)?);
            str::from_utf8(certificate.get(start + mark.len()..start + length)?).ok()
        })
}

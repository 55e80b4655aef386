//! Logins, and answers that Azurite does not give. The end-to-end tests run the rest against it.

use super::container::COPIED_BLOCK_BYTES;
use super::*;
use crate::bucket::{Attributes, BucketError, Fault, Put, PutMode};
use crate::recorder::{Recorded, Recorder, Reply};

const SAS: &str = "?sv=2022-11-02&sp=rwdl&sig=pri%2Bvate%3D";

fn secret(text: &str) -> Secret {
    Secret::new(text.into())
}

fn settings(store: &Recorder, login: Option<AzureLogin>) -> AzureSettings {
    AzureSettings {
        container: "events".into(),
        account: Some("shop".into()),
        endpoint_url: Some(Endpoint::new(&store.url("")).unwrap()),
        allows_http_to_loopback: true,
        login,
        ..AzureSettings::default()
    }
}

fn among<'a>(variables: &'a [(&str, &str)]) -> impl Fn(&str) -> Option<String> + 'a {
    move |name| {
        variables
            .iter()
            .find(|it| it.0 == name)
            .map(|it| it.1.to_owned())
    }
}

fn bucket(store: &Recorder) -> Bucket {
    let settings = settings(store, Some(AzureLogin::Sas(secret(SAS))));
    settings.open_with(&among(&[])).unwrap()
}

fn answer(status: u16) -> Reply {
    Reply::status(status)
        .header("x-ms-request-id", "1")
        .header("etag", "1")
}

fn refusal(status: u16, code: &str) -> Reply {
    answer(status).body(
        format!("\u{feff}<Error><Code>{code}</Code><Message>{SAS}</Message></Error>")
            .replace('&', "&amp;"),
    )
}

/// A name that ends in `!` is a folder of a hierarchical namespace.
fn listing(names: &[&str], size: u64, marker: &str) -> Reply {
    let blob = |name: &&str| {
        let (name, kind) = name
            .strip_suffix('!')
            .map_or((*name, "file"), |it| (it, "directory"));
        format!(
            "<Blob><Name>{name}</Name><Properties><Content-Length>{size}</Content-Length>\
             <ResourceType>{kind}</ResourceType></Properties><OrMetadata /></Blob>"
        )
    };
    let blobs: String = names.iter().map(blob).collect();
    answer(200).body(format!(
        "\u{feff}<?xml version=\"1.0\" encoding=\"utf-8\"?><EnumerationResults ContainerName=\"events\">\
         <Blobs>{blobs}</Blobs><NextMarker>{marker}</NextMarker></EnumerationResults>"
    ))
}

async fn create(bucket: &Bucket) -> Result<Put, BucketError> {
    bucket
        .put("a", &"{}".into(), &Attributes::new(), PutMode::Create)
        .await
}

#[tokio::test]
async fn a_refusal_names_whose_fault_it_is_and_never_the_sas() {
    for (status, code, outcome) in [
        (409, "BlobAlreadyExists", Ok(Put::KeyIsTaken)),
        (412, "ConditionNotMet", Ok(Put::KeyIsTaken)),
        (412, "LeaseIdMissing", Err(Fault::Misconfigured)),
        (409, "ContainerBeingDeleted", Err(Fault::Misconfigured)),
        (409, "PendingCopyOperation", Err(Fault::Unavailable)),
        (404, "ContainerNotFound", Err(Fault::Misconfigured)),
        (403, "AuthenticationFailed", Err(Fault::Misconfigured)),
        (403, "AuthorizationPermissionMismatch", Err(Fault::Denied)),
        (413, "RequestBodyTooLarge", Err(Fault::TooLarge)),
        (500, "OperationTimedOut", Err(Fault::Unavailable)),
        (503, "ServerBusy", Err(Fault::Unavailable)),
    ] {
        let store = Recorder::scripted([refusal(status, code)]);
        let put = create(&bucket(&store)).await;
        if let Err(BucketError { reason, .. }) = &put {
            assert!(
                reason.as_str().contains(code) && !reason.as_str().contains("vate"),
                "{reason}"
            );
        }
        assert_eq!(put.map_err(|error| error.fault), outcome, "{code}");
        assert!(store.requests()[0].target.ends_with("sig=pri%2Bvate%3D"));
    }
}

#[tokio::test]
async fn a_page_or_a_hang_up_counts_for_no_call() {
    for reply in [
        Reply::status(200).header("etag", "1").body("<html></html>"),
        Reply::hang_up(),
    ] {
        let store = Recorder::scripted([reply]);
        let bucket = bucket(&store);
        for error in [
            create(&bucket).await.err(),
            bucket.get("a", 0).await.err(),
            bucket.copy("a", "b").await.err(),
            bucket.delete("a").await.err(),
            bucket.list("", None, 1).await.err(),
        ] {
            let error = error.unwrap();
            assert_eq!(error.fault, Fault::Unavailable);
            assert!(!error.reason.as_str().contains("vate"), "{error}");
        }
    }
}

#[tokio::test]
async fn a_hierarchical_namespace_is_listed_without_its_folders_and_in_its_own_order() {
    let store = Recorder::scripted([
        listing(&["d=a/1", "d=a/2!", "d=a//3"], 1, "m 1"),
        listing(&[], 1, "m2"),
        listing(&["d=a/2/x", "d=a-b!", "d=a-b/1"], 1, ""),
    ]);
    let keys = bucket(&store).list("d=", Some("d=a/1"), 9).await.unwrap();
    assert_eq!(keys, ["d=a/2/x", "d=a-b/1"]);
    let requests = store.requests();
    assert!(requests[0].target.contains("&startFrom=d%3Da%2F1&"));
    assert!(
        requests[1].target.contains("&marker=m%201&") && !requests[1].target.contains("startFrom")
    );
}

#[tokio::test]
async fn a_flat_listing_that_ignores_its_start_repeats_no_blob() {
    let blob = |name| format!("<Blob><Name>{name}</Name><Properties /></Blob>");
    let blobs = ["d=a-b/1", "d=a/1", "d=b/1"].map(blob).concat();
    let page = format!("<EnumerationResults><Blobs>{blobs}</Blobs></EnumerationResults>");
    let store = Recorder::scripted([answer(200).body(page)]);
    let keys = bucket(&store).list("d=", Some("d=a/1"), 9).await.unwrap();
    assert_eq!(keys, ["d=b/1"]);
}

#[tokio::test]
async fn a_copy_is_committed_only_once_every_block_is_there() {
    let source = || listing(&["a"], COPIED_BLOCK_BYTES + 1, "");
    let store = Recorder::scripted([source(), answer(201)]);
    assert_eq!(bucket(&store).copy("a", "b").await, Ok(true));
    let [_, first, second, commit] = &store.requests()[..] else {
        panic!("two blocks, so four requests");
    };
    assert_eq!(first.header("x-ms-source-range"), Some("bytes=0-33554431"));
    assert_eq!(
        second.header("x-ms-source-range"),
        Some("bytes=33554432-33554432")
    );
    assert_eq!(commit.text().matches("<Latest>").count(), 2);

    let unreadable = || refusal(404, "CannotVerifyCopySource");
    for (afterwards, outcome) in [
        (listing(&["a2"], 1, ""), Ok(false)),
        (source(), Err(Fault::Misconfigured)),
    ] {
        let store = Recorder::scripted([source(), answer(201), unreadable(), afterwards]);
        let copied = bucket(&store).copy("a", "b").await;
        assert_eq!(copied.map_err(|error| error.fault), outcome);
        assert!(
            !store
                .requests()
                .iter()
                .any(|it| it.target.contains("blocklist"))
        );
    }
}

fn token_service(request: &Recorded) -> Reply {
    if request.text().contains("client_secret=wrong") {
        let body = r#"{"error": "invalid_client", "error_description": "AADSTS7000215: wrong"}"#;
        return Reply::status(401).body(body);
    }
    Reply::status(200)
        .body(r#"{"access_token": "t0ken", "expires_in": 3600, "expires_on": "9999999999"}"#)
}

#[tokio::test]
async fn each_identity_fetches_one_token_and_lends_it_to_a_copy() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "assertion").unwrap();
    for (variable, sent) in [
        (("AZURE_CLIENT_SECRET", "right"), "client_secret=right"),
        (
            ("AZURE_FEDERATED_TOKEN_FILE", file.path().to_str().unwrap()),
            "client_assertion=assertion",
        ),
        (("UNRELATED", ""), "/identity?"),
    ] {
        let tokens = Recorder::start(token_service);
        let (authority, identity) = (tokens.url("/"), tokens.url("/identity"));
        let variables = [
            variable,
            ("AZURE_TENANT_ID", "tenant"),
            ("AZURE_CLIENT_ID", "app"),
            ("AZURE_AUTHORITY_HOST", authority.as_str()),
            ("IDENTITY_ENDPOINT", identity.as_str()),
        ];
        let store = Recorder::scripted([listing(&["a"], 1, ""), answer(201)]);
        let bucket = settings(&store, None)
            .open_with(&among(&variables))
            .unwrap();
        assert_eq!(bucket.copy("a", "b").await, Ok(true));
        let [login] = &tokens.requests()[..] else {
            panic!("one token serves every request");
        };
        let asked = format!("{} {}", login.target, login.text());
        assert!(
            asked.contains(sent) && asked.contains("client_id=app"),
            "{asked}"
        );
        assert!(login.method == "GET" || login.target == "/tenant/oauth2/v2.0/token");
        for header in ["authorization", "x-ms-copy-source-authorization"] {
            assert_eq!(store.requests()[1].header(header), Some("Bearer t0ken"));
        }
    }
}

#[tokio::test]
async fn a_refused_secret_is_reported_by_its_code_alone() {
    let (tokens, store) = (
        Recorder::start(token_service),
        Recorder::scripted([answer(201)]),
    );
    let mut settings = settings(&store, Some(AzureLogin::ClientSecret(secret("wrong"))));
    (settings.tenant_id, settings.client_id) = (Some("tenant".into()), Some("app".into()));
    let authority = tokens.url("");
    let bucket = settings
        .open_with(&among(&[("AZURE_AUTHORITY_HOST", authority.as_str())]))
        .unwrap();
    let BucketError { fault, reason, .. } = create(&bucket).await.unwrap_err();
    assert_eq!(fault, Fault::Misconfigured);
    assert!(
        reason.as_str().contains("invalid_client AADSTS7000215"),
        "{reason}"
    );
    assert!(!reason.as_str().contains("wrong") && store.requests().is_empty());
}

#[test]
fn a_connection_string_gives_the_account_and_its_address() {
    let find = |text: &str| {
        let variables = [("AZURE_STORAGE_CONNECTION_STRING", text)];
        let found = Account::find(&AzureSettings::default(), &among(&variables));
        found.map_or_else(
            |reason| reason.to_string(),
            |it| format!("{} {}", it.name, it.url),
        )
    };
    for (text, found) in [
        (
            "AccountName=shop;AccountKey=a2V5==;\n",
            "shop https://shop.blob.core.windows.net/",
        ),
        (
            "accountname=shop; EndpointSuffix=core.chinacloudapi.cn",
            "shop https://shop.blob.core.chinacloudapi.cn/",
        ),
        (
            "BlobEndpoint=https://shop.blob.core.windows.net/;SharedAccessSignature=sig=1",
            "shop https://shop.blob.core.windows.net/",
        ),
        (
            "BlobEndpoint=https://azurite:10000/dev/",
            "dev https://azurite:10000/dev",
        ),
        (
            "AccountName=shop;BlobEndpoint=http://blob.invalid",
            "must use https",
        ),
        (
            "AccountName=shop;BlobEndpoint=https://blob.invalid?sig=1",
            "must not have a query",
        ),
        ("AccountName=a.invalid/", "only letters and digits"),
        ("a2V5==", "azure.account_name"),
    ] {
        assert!(find(text).contains(found), "{text}: {}", find(text));
    }
}

#[test]
fn a_login_that_cannot_work_is_refused_at_once_and_not_quoted() {
    let store = Recorder::scripted([answer(201)]);
    for (login, problem) in [
        (AzureLogin::AccountKey(secret("private!")), "base64"),
        (AzureLogin::Sas(secret("private")), "SAS token"),
        (
            AzureLogin::ClientSecret(secret("private")),
            "azure.tenant_id",
        ),
        (
            AzureLogin::ConnectionString(secret("AccountName=shop")),
            "no AccountKey",
        ),
        (
            AzureLogin::ConnectionString(secret("AccountName=private")),
            "another account",
        ),
    ] {
        let reason = settings(&store, Some(login))
            .open_with(&among(&[]))
            .err()
            .unwrap();
        assert!(
            reason.as_str().contains(problem) && !reason.as_str().contains("private"),
            "{reason}"
        );
    }
}

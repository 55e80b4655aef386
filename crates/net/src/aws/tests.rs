//! Each source of credentials is a file, a command or a server on loopback.

use std::fs;
use std::time::Duration;

use reqsign_core::StaticEnv;
use tempfile::TempDir;

use super::*;
use crate::recorder::{Recorder, Reply};

const ROLE: &str = "arn:aws:iam::111111111111:role/dummy";
const EXPIRY: &str = "2099-01-01T00:00:00Z";

/// A container with a role of its own, which is what a failed identity must not fall back on.
struct Machine {
    home: TempDir,
    container: Recorder,
    sts: Recorder,
}

impl Machine {
    fn start() -> Self {
        let role = format!(
            r#"{{"AccessKeyId":"CONTAINER","SecretAccessKey":"s","Token":"t","Expiration":"{EXPIRY}"}}"#
        );
        let sts = Recorder::start(|request| {
            let is_web = request.text().contains("WithWebIdentity");
            let (action, id) = if is_web {
                ("AssumeRoleWithWebIdentity", "WEB")
            } else {
                ("AssumeRole", "ASIAASSUMED0000000000")
            };
            Reply::status(200).body(format!(
                "<{action}Response><{action}Result><Credentials><AccessKeyId>{id}</AccessKeyId>\
                 <SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>\
                 {EXPIRY}</Expiration></Credentials></{action}Result></{action}Response>"
            ))
        });
        let machine = Self {
            home: TempDir::new().unwrap(),
            container: Recorder::scripted([Reply::status(200).body(role)]),
            sts,
        };
        fs::create_dir(machine.home.path().join(".aws")).unwrap();
        machine.write("token", "dummy");
        machine
    }

    fn write(&self, name: &str, text: &str) -> String {
        let path = self.home.path().join(".aws").join(name);
        fs::write(&path, text).unwrap();
        path.display().to_string()
    }

    fn aws(&self, variables: &[(&str, &str)]) -> Result<Aws, Reason> {
        let (container, sts) = (self.container.url("/"), self.sts.url("/"));
        let usual = [
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &container),
            ("AWS_ENDPOINT_URL_STS", &sts),
            ("AWS_ENDPOINT_URL_SSO", &sts),
        ];
        let pairs = usual.iter().chain(variables);
        let environment = StaticEnv {
            home_dir: Some(self.home.path().into()),
            envs: pairs
                .map(|(name, value)| ((*name).into(), (*value).into()))
                .collect(),
        };
        Aws::in_environment(&AwsCredentials::DefaultChain, environment)
    }

    async fn signer(&self, variables: &[(&str, &str)]) -> Result<String, Reason> {
        signer(&self.aws(variables)?).await
    }
}

async fn signer(aws: &Aws) -> Result<String, Reason> {
    let credential = aws.cache.credential("us-east-1").await?;
    Ok(credential.access_key_id.clone())
}

fn keys(profile: &str, id: &str) -> String {
    format!("[{profile}]\naws_access_key_id = {id}\naws_secret_access_key = s\n")
}

async fn a_while_later() {
    tokio::time::sleep(cache::SHORTEST_USE).await;
}

#[tokio::test]
async fn an_identity_that_fails_is_not_replaced_by_the_next() {
    let machine = Machine::start();
    let refusal = "<E><Error><Code>AccessDenied</Code><Message>no</Message></Error></E>";
    machine
        .sts
        .answer(move |_| Reply::status(403).body(refusal));
    machine.write("credentials", &keys("base", "BASE"));
    let role = |more: &str| format!("role_arn = {ROLE}\n{more}");
    let sso = "sso_start_url = https://sso.invalid\nsso_region = us-east-1\n\
               sso_account_id = 1\nsso_role_name = r";
    let web = [
        ("AWS_ROLE_ARN", ROLE),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "~/.aws/token"),
    ];
    let cases: [(&str, &[_], &str); 13] = [
        ("", &[("AWS_PROFILE", "misspelt")], "\"misspelt\""),
        ("", &[("AWS_ACCESS_KEY_ID", "half")], "only one of"),
        ("aws_access_key_id = half", &[], "only one of"),
        (
            "aws_access_key_id=a\naws_secret_access_key=b",
            &web,
            "AccessDenied",
        ),
        ("", &web[1..], "needs AWS_ROLE_ARN"),
        ("credential_process = false", &[], "status 1"),
        ("  region = a\n  credential_process = true", &[], "parse"),
        (sso, &[], "SSO in the profile"),
        (&role("source_profile = base"), &[], "the role arn:"),
        (&role("source_profile = gone"), &[], "\"gone\""),
        (&role("source_profile = default"), &[], "circle"),
        (&role(""), &[], "needs one of"),
        ("no setting", &[], "line 2"),
    ];
    for (profile, variables, cause) in cases {
        machine.write("config", &format!("[default]\n{profile}\n"));
        let reason = machine.signer(variables).await.unwrap_err();
        assert!(reason.as_str().contains(cause), "{profile}: {reason}");
    }
    assert!(machine.container.requests().is_empty());
    machine.write("config", "[default]\nregion = eu-west-1\n");
    assert_eq!(machine.signer(&[]).await.unwrap(), "CONTAINER");
}

#[tokio::test]
async fn a_role_is_assumed_from_each_kind_of_source() {
    let machine = Machine::start();
    let output = r#"{"Version":1,"AccessKeyId":"PROCESS","SecretAccessKey":"s"}"#;
    let output = machine.write("output", output);
    machine.write("credentials", &keys("default", "OWN"));
    let helpers = format!("[profile tool]\ncredential_process = cat {output}\n");
    for (source, asker) in [
        ("credential_source = EcsContainer", "CONTAINER"),
        ("source_profile = tool", "PROCESS"),
        ("source_profile = default", "OWN"),
    ] {
        let profile = format!("[default]\nrole_arn = {ROLE}\n{source}\n{helpers}");
        machine.write("config", &profile);
        assert!(machine.signer(&[]).await.unwrap().contains("ASSUMED"));
        let request = machine.sts.take().remove(0);
        assert!(request.header("authorization").unwrap().contains(asker));
    }
    let web = format!("[default]\nrole_arn = {ROLE}\nweb_identity_token_file = ~/.aws/token\n");
    machine.write("config", &web);
    assert_eq!(machine.signer(&[]).await.unwrap(), "WEB");
}

#[tokio::test]
async fn a_credentials_file_is_read_again_and_the_machine_never_stands_in_for_it() {
    let machine = Machine::start();
    machine.write("credentials", &keys("default", "OLD"));
    let aws = machine.aws(&[]).unwrap();
    assert_eq!(signer(&aws).await.unwrap(), "OLD");
    machine.write("credentials", "");
    a_while_later().await;
    assert!(signer(&aws).await.is_err());
    machine.write("credentials", &keys("default", "NEW"));
    assert_eq!(signer(&aws).await.unwrap(), "NEW");
}

#[tokio::test]
async fn other_credentials_are_kept_until_the_service_refuses_them() {
    let machine = Machine::start();
    let aws = machine.aws(&[]).unwrap();
    for (is_refused, logins) in [(false, 1), (false, 1), (true, 2)] {
        if is_refused {
            aws.doubt_credentials();
        }
        a_while_later().await;
        signer(&aws).await.unwrap();
        assert_eq!(machine.container.requests().len(), logins);
    }
}

#[tokio::test]
async fn a_credential_process_that_hangs_is_given_up_once_for_all_who_wait() {
    let machine = Machine::start();
    machine.write("config", "[default]\ncredential_process = sleep 600\n");
    let mut aws = machine.aws(&[]).unwrap();
    aws.cache.longest_login = Duration::from_millis(200);
    let first = async {
        let failure = signer(&aws).await;
        machine.write("credentials", &keys("default", "MENDED"));
        failure
    };
    let (first, second) = tokio::join!(biased; first, signer(&aws));
    assert_eq!(first, second);
    assert!(first.unwrap_err().as_str().contains("gave none within"));
    assert_eq!(signer(&aws).await.unwrap(), "MENDED");
}

#[test]
fn an_endpoint_comes_from_a_variable_then_from_services_then_from_the_profile() {
    let machine = Machine::start();
    let config = "[default] # ours\nendpoint_url = general\nservices = own\n\n\
                  [services own]\ns3 =\n  # near\n  endpoint_url = http://own:1\nsqs =\n  a = b\n";
    machine.write("config", config);
    let url = |variables, service| machine.aws(variables).unwrap().endpoint_url(service);
    assert_eq!(url(&[], "s3"), Ok(Some("http://own:1".into())));
    assert_eq!(url(&[], "cloudwatch"), Ok(Some("general".into())));
    assert_eq!(
        url(&[("AWS_ENDPOINT_URL", "v")], "s3"),
        Ok(Some("v".into()))
    );
    machine.write("config", "[default]\nservices = misspelt\n");
    assert!(url(&[], "s3").is_err());
}

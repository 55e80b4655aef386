use nats_sink_net::http::HeaderMap;
use nats_sink_net::s3::{Condition, Put};

use crate::support::Minio;

#[tokio::test]
async fn a_real_store_accepts_every_call_of_the_client() {
    const KEY: &str = "p/a b+c=é:%&~.json";
    let Some(minio) = Minio::start().await else {
        return;
    };
    let bucket = minio.bucket("calls").await;
    let mut headers = HeaderMap::new();
    headers.insert("x-amz-meta-note", "two  spaces".parse().unwrap());
    let put = async |key, body: &'static str, condition: Condition| {
        let put = bucket.put(key, body.into(), headers.clone(), condition);
        put.await.unwrap()
    };
    assert_eq!(put(KEY, "one", Condition::IfAbsent).await, Put::Stored);
    assert_eq!(put(KEY, "two", Condition::Always).await, Put::Stored);
    assert_eq!(
        put(KEY, "three", Condition::IfAbsent).await,
        Put::ConditionFailed
    );
    assert_eq!(bucket.get(KEY, 0).await.unwrap().unwrap().body, "two");
    let head = bucket.head(KEY).await.unwrap().unwrap();
    assert_eq!(head.headers["x-amz-meta-note"], "two  spaces");

    assert_eq!(put("p/z", "", Condition::Always).await, Put::Stored);
    assert_eq!(
        bucket.honours_if_absent("p/probe", &headers).await,
        Ok(true)
    );
    let keys = async |prefix, after| -> Vec<_> {
        let listed = bucket.list(prefix, after).await.unwrap();
        listed.into_iter().map(|object| object.key).collect()
    };
    assert_eq!(keys("", None).await, [KEY, "p/z"]);
    assert_eq!(keys("p/", Some(KEY)).await, ["p/z"]);
    assert_eq!(keys("p/a b+", None).await, [KEY]);

    bucket.delete(KEY).await.unwrap();
    assert!(bucket.get(KEY, 0).await.unwrap().is_none());
    assert!(bucket.head(KEY).await.unwrap().is_none());
}

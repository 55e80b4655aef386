use nats_sink_net::bucket::{Attribute, Attributes, Put, PutMode};

use crate::support::Minio;

#[tokio::test]
async fn a_real_store_accepts_every_call_of_the_client() {
    const KEY: &str = "p/a b+c=é:%&~#?*.json";
    let Some(minio) = Minio::start().await else {
        return;
    };
    let bucket = minio.bucket("calls").await;
    let note = Attribute::Metadata("note".into());
    let attributes = Attributes::from_iter([(note.clone(), "two  spaces")]);
    let put = async |key, body: &'static str, mode| {
        bucket
            .put(key, &body.into(), &attributes, mode)
            .await
            .unwrap()
    };
    assert_eq!(put(KEY, "one", PutMode::Create).await, Put::Stored);
    assert_eq!(put(KEY, "two", PutMode::Overwrite).await, Put::Stored);
    assert_eq!(put(KEY, "three", PutMode::Create).await, Put::KeyIsTaken);
    let object = bucket.get(KEY, 0).await.unwrap().unwrap();
    assert_eq!(object.body, "two");
    assert_eq!(object.attributes.get(&note), Some(&"two  spaces".into()));
    minio
        .head("calls/p/a%20b%2Bc%3D%C3%A9%3A%25%26~%23%3F%2A.json")
        .await;

    for foreign in ["p/", "p/b/", "p/c%09d"] {
        let made = minio.send("PUT", &format!("calls/{foreign}")).await;
        assert_eq!(made.unwrap().status, 200);
    }
    assert_eq!(bucket.copy(KEY, "p/z ").await, Ok(true));
    assert_eq!(bucket.copy("p/none", "p/y").await, Ok(false));
    let honours = bucket.honours(PutMode::Create, "p/probe", &attributes);
    assert_eq!(honours.await, Ok(true));
    let keys = async |prefix, after, limit| bucket.list(prefix, after, limit).await.unwrap();
    assert_eq!(keys("", None, 9).await, [KEY, "p/z "]);
    assert_eq!(keys("p/", None, 1).await, [KEY]);
    assert_eq!(keys("p/", Some(KEY), 1).await, ["p/z "]);
    assert_eq!(keys("p/a b+", None, 9).await, [KEY]);

    bucket.delete(KEY).await.unwrap();
    assert!(bucket.get(KEY, 0).await.unwrap().is_none());
}

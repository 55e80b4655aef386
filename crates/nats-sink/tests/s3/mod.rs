//! The S3 client and the `s3` sink against MinIO.

mod client;
mod sink;

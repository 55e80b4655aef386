# The MinIO server, for the tests that need an S3 store.

obtain() {
    command -v minio || from_conda_forge minio minio-server minio
}

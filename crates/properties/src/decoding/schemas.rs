//! The schemas of a tree. They have every type, though a tree uses few, for damage to reach.

pub(super) const AVRO: &str = r#"{"type": "record", "name": "Tree", "fields": [
    {"name": "extra", "default": null, "type": ["null", "boolean", "float", "double", "int", "bytes",
        {"type": "map", "values": "Tree"}, {"type": "array", "items": "null"},
        {"type": "enum", "name": "E", "symbols": ["A", "B"]},
        {"type": "fixed", "name": "F", "size": 2},
        {"type": "fixed", "name": "U", "size": 16, "logicalType": "uuid"},
        {"type": "fixed", "name": "N", "size": 4, "logicalType": "decimal", "precision": 9},
        {"type": "fixed", "name": "D", "size": 12, "logicalType": "duration"},
        {"type": "record", "name": "Times", "fields": [
            {"name": "a", "type": {"type": "int", "logicalType": "date"}},
            {"name": "b", "type": {"type": "int", "logicalType": "time-millis"}},
            {"name": "c", "type": {"type": "long", "logicalType": "time-micros"}},
            {"name": "d", "type": {"type": "long", "logicalType": "timestamp-millis"}},
            {"name": "e", "type": {"type": "long", "logicalType": "timestamp-micros"}},
            {"name": "f", "type": {"type": "long", "logicalType": "timestamp-nanos"}},
            {"name": "g", "type": {"type": "long", "logicalType": "local-timestamp-millis"}},
            {"name": "h", "type": {"type": "long", "logicalType": "local-timestamp-micros"}},
            {"name": "i", "type": {"type": "long", "logicalType": "local-timestamp-nanos"}}]},
        {"type": "record", "name": "Bytes", "fields": [
            {"name": "a", "type": {"type": "bytes", "logicalType": "uuid"}},
            {"name": "b", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
            {"name": "c", "type": {"type": "bytes", "logicalType": "big-decimal"}}]}]},
    {"name": "number", "type": "long"}, {"name": "text", "type": "string"},
    {"name": "items", "type": {"type": "array", "items": "Tree"}}]}"#;

/// In canonical form, so that its fingerprint is that of its text.
pub(super) const PLAIN_AVRO: &str = concat!(
    r#"{"name":"Tree","type":"record","fields":[{"name":"extra","type":["null","int"]},"#,
    r#"{"name":"number","type":"long"},{"name":"text","type":"string"},"#,
    r#"{"name":"items","type":{"type":"array","items":"Tree"}}]}"#
);

pub(super) const PROTO: &str = r#"syntax = "proto3";
    import "google/protobuf/any.proto"; import "google/protobuf/duration.proto";
    import "google/protobuf/field_mask.proto"; import "google/protobuf/struct.proto";
    import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
    import "old.proto";
    message Tree {
        google.protobuf.Value extra = 1; sint64 number = 2; string text = 3; repeated Tree items = 4;
        oneof more {
            google.protobuf.Any any = 5; google.protobuf.Timestamp at = 6;
            google.protobuf.Duration took = 7; google.protobuf.FieldMask mask = 8;
            google.protobuf.Int32Value wrapped = 9; Scalars scalars = 10; Lists lists = 11; Old old = 12;
        }
        message Scalars {
            double a = 1; float b = 2; uint32 c = 3; sint32 d = 4; int64 e = 5; uint64 f = 6;
            fixed64 g = 7; sfixed32 h = 8; sfixed64 i = 9; bytes j = 10; optional int32 k = 11;
        }
        message Lists {
            repeated fixed32 a = 1; repeated bool b = 2; repeated double c = 3;
            map<int32, Tree> d = 4; map<string, bytes> e = 5;
        }
    }"#;

/// What only the older syntax has: defaults, required fields, groups and extensions.
pub(super) const OLD_PROTO: &str = r#"syntax = "proto2";
    message Old {
        enum Kind { A = 1; B = 2; }
        optional bool a = 1 [default = true]; optional int32 b = 2 [default = -1];
        optional int64 c = 3 [default = -2]; optional uint32 d = 4 [default = 3];
        optional uint64 e = 5 [default = 4]; optional float f = 6 [default = inf];
        optional double g = 7 [default = 0.5]; optional string h = 8 [default = "x"];
        optional bytes i = 9 [default = "y"]; optional Kind j = 10 [default = B];
        optional group Part = 11 { required int32 a = 1; }
        extensions 12 to 13;
    }
    extend Old { optional string one = 12; repeated int32 many = 13; }"#;

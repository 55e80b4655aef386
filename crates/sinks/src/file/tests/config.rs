use nats_sink_model::config::Setting;
use nats_sink_model::json::Json;

use super::FileConfig;

fn accepts(key: &str, text: &str) -> bool {
    let settings = Json::object([("directory", "out".into())]).with(key, text);
    FileConfig::from_json(&settings.to_string()).is_ok()
}

#[test]
fn extensions_get_the_verdict_of_nats_sinks() {
    for text in [".a.b", "...", "..a", ".é", ". a", ".a.", ".a\u{85}b"] {
        assert!(accepts("extension", text), "{text:?}");
    }
    for text in [
        "", ".", "..", "json", "./a", ".a\\b", ".a ", ".a\u{a0}", ".a\tb", ".a\u{7f}",
    ] {
        assert!(!accepts("extension", text), "{text:?}");
    }
}

#[test]
fn directories_get_the_verdict_of_nats_sinks() {
    for text in ["", ".", "/", " a ", "~/x", "/ "] {
        assert!(accepts("directory", text), "{text:?}");
    }
    for text in [" ", "\t", " /", "./ ", " /."] {
        assert!(!accepts("directory", text), "{text:?}");
    }
}

#[test]
fn gzip_changes_the_extension_only_if_none_is_given() {
    let extension = |rest| {
        let text = format!(r#"{{"directory": "out", "compression": "gzip"{rest}}}"#);
        FileConfig::from_json(&text).unwrap().extension().to_owned()
    };
    assert_eq!(extension(""), ".json.gz");
    assert_eq!(extension(r#", "extension": ".json""#), ".json");
}

//! The reply subject of a delivery, which is also where the server says which message it is.

/// The numbers of an ACK subject, with a sequence that no message has. For 0 there is no answer.
pub(crate) const NO_MESSAGE: &str = "1.9000000000000000000.1.1.0";
/// The same in a subject whose form is a guess, so that its denial says nothing of our ACKs.
pub(crate) const NO_MESSAGE_IN_A_GUESS: &str = "1.9000000000000000001.1.1.0";

/// `$JS.ACK.[domain.account.]stream.consumer.deliveries.sequence.sequence.time.pending[...]`
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct AckSubject<'a> {
    pub domain: Option<&'a str>,
    pub stream: &'a str,
    pub consumer: &'a str,
    pub deliveries: u64,
    pub stream_sequence: u64,
    pub consumer_sequence: u64,
    pub timestamp_ns: i64,
    pub pending: u64,
}

impl<'a> AckSubject<'a> {
    pub fn parse(subject: &'a str) -> Option<Self> {
        let rest = subject.strip_prefix("$JS.ACK.")?;
        let mut tokens = rest.split('.');
        let domain = match rest.bytes().filter(|byte| *byte == b'.').count() + 1 {
            7 => None,
            9.. => {
                let (domain, _account) = (tokens.next()?, tokens.next()?);
                Some(domain).filter(|domain| *domain != "_")
            }
            _ => return None,
        };
        Some(Self {
            domain,
            stream: tokens.next()?,
            consumer: tokens.next()?,
            deliveries: tokens.next()?.parse().ok()?,
            stream_sequence: tokens.next()?.parse().ok()?,
            consumer_sequence: tokens.next()?.parse().ok()?,
            timestamp_ns: tokens.next()?.parse().ok()?,
            pending: tokens.next()?.parse().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_say_the_same() {
        let first_form = AckSubject::parse("$JS.ACK.S.c.2.30.4.500.6").unwrap();
        assert_eq!((first_form.deliveries, first_form.stream_sequence), (2, 30));
        let second_form = AckSubject::parse("$JS.ACK._.hash.S.c.2.30.4.500.6").unwrap();
        assert_eq!(second_form, first_form);
        let longer = AckSubject::parse("$JS.ACK.hub.hash.S.c.2.30.4.500.6.more").unwrap();
        assert_eq!((longer.domain, longer.pending), (Some("hub"), 6));
    }

    #[test]
    fn other_subjects_are_not_ack_subjects() {
        for subject in [
            "$JS.ACK.S.c.2.30.4.500",
            "$JS.ACK.x.S.c.2.30.4.500.6",
            "$JS.ACK.S.c.2.x.4.500.6",
            "$JS.FC.S.c.2.30.4.500.6",
        ] {
            assert_eq!(AckSubject::parse(subject), None, "{subject}");
        }
    }
}

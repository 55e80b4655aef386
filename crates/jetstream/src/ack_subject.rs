//! The reply subject of a delivery, which is also where the server says which message it is.

/// The numbers of an ACK subject, with a sequence that no message has. For 0 there is no answer.
pub(crate) const NO_MESSAGE: &str = "1.9000000000000000000.1.1.0";
/// The same in a subject whose form is a guess, so that its denial says nothing of our ACKs.
pub(crate) const NO_MESSAGE_IN_A_GUESS: &str = "1.9000000000000000001.1.1.0";

/// After `$JS.ACK`. A later server may add more.
const LONG_FORM_TOKENS: usize = 9;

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
        let (tokens, count) = first_tokens(rest);
        let mut tokens = tokens.into_iter();
        let domain = match count {
            7 => None,
            LONG_FORM_TOKENS => {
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

/// And how many of them there are. Each message needs this twice, and `str::split` is slow on
/// tokens so short.
fn first_tokens(text: &str) -> ([&str; LONG_FORM_TOKENS], usize) {
    let mut tokens = [""; LONG_FORM_TOKENS];
    let (mut start, mut count) = (0, 0);
    for (token, bytes) in tokens
        .iter_mut()
        .zip(text.as_bytes().split(|it| *it == b'.'))
    {
        *token = &text[start..start + bytes.len()];
        (start, count) = (start + bytes.len() + 1, count + 1);
    }
    (tokens, count)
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

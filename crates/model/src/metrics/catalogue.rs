//! Every metric, under its name. Dashboards depend on these spellings.

use super::{Kind, Spec};

/// Declares the metrics of one kind: a variant, its name and its description each. Those that
/// nats-sinks lacks come last, from the variant that `extra` names.
macro_rules! catalogue {
    ($(#[$doc:meta])* $kind:ident $(, extra from $first_extra:ident)? { $($variant:ident = $name:literal, $description:literal;)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $kind {
            $(#[doc = $description] $variant,)*
        }

        impl $kind {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub const fn spec(self) -> Spec {
                let description = match self {
                    $(Self::$variant => $description,)*
                };
                let is_extra = false $(|| self as usize >= Self::$first_extra as usize)?;
                Spec { kind: Kind::$kind, name: self.name(), description, is_extra }
            }
        }
    };
}

/// Old names, each with the name of the metric that it mirrors.
pub const LEGACY_ALIASES: [(&str, &str); 5] = [
    ("messages_received_total", Counter::MessagesPrepared.name()),
    ("batches_written_total", Counter::SinkBatchesWritten.name()),
    (
        "batch_write_seconds",
        Observation::SinkBatchWriteSeconds.name(),
    ),
    (
        "last_success_timestamp",
        Gauge::LastSinkSuccessEpochSeconds.name(),
    ),
    ("current_batch_size", Gauge::CurrentBatchMessages.name()),
];

catalogue! {
    /// A count that only grows.
    Counter, extra from DeadLetters {
        MessagesFetched = "messages_fetched_total",
            "Messages taken from JetStream.";
        MessagesPrepared = "messages_prepared_total",
            "Messages that passed every stage.";
        MessagesWritten = "messages_written_total",
            "Messages that the sink committed.";
        MessagesAcked = "messages_acked_total",
            "Messages acknowledged, dead letters included.";
        MessagesTerminated = "messages_terminated_total",
            "Dead letters ended with a TERM in place of an ACK.";
        MessagesNacked = "messages_nacked_total",
            "Messages returned with a NAK.";
        MessagesFailed = "messages_failed_total",
            "Messages that a stage or the sink did not take.";
        MessagesDlq = "messages_dlq_total",
            "Messages copied to the dead-letter subject.";
        BatchesFetched = "batches_fetched_total",
            "Fetches that brought a message or more.";
        SinkBatchesWritten = "sink_batches_written_total",
            "Batches that the sink committed.";
        InProgressAttempts = "in_progress_attempts_total",
            "Progress signals tried.";
        InProgressSuccesses = "in_progress_successes_total",
            "Progress signals sent.";
        InProgressFailures = "in_progress_failures_total",
            "Progress signals that could not be sent.";
        InProgressMaxHeartbeatsReached = "in_progress_max_heartbeats_reached_total",
            "Writes that used up their progress signals.";
        SinkWriteErrors = "sink_write_errors_total",
            "Writes that failed.";
        MessageNormalizationErrors = "message_normalization_errors_total",
            "Messages that could not be made into records.";
        PayloadEncryptionErrors = "payload_encryption_errors_total",
            "Payloads that could not be encrypted.";
        DlqPublishErrors = "dlq_publish_errors_total",
            "Dead letters that could not be published.";
        AckErrors = "ack_errors_total",
            "ACKs that failed.";
        AckConfirmationAttempts = "ack_confirmation_attempts_total",
            "ACKs that asked for the server's reply.";
        AckConfirmationSuccesses = "ack_confirmation_successes_total",
            "ACKs that the server confirmed.";
        AckConfirmationTimeouts = "ack_confirmation_timeouts_total",
            "ACKs with no reply in time.";
        AckConfirmationFailures = "ack_confirmation_failures_total",
            "ACKs whose confirmation failed.";
        AckConfirmationUnsupported = "ack_confirmation_unsupported_total",
            "ACKs for which no reply could be asked.";
        TermErrors = "term_errors_total",
            "TERMs that failed.";
        NatsConnectionDisconnected = "nats_connection_disconnected_total",
            "Times the NATS connection was lost.";
        NatsConnectionReconnected = "nats_connection_reconnected_total",
            "Times the NATS connection came back.";
        NatsConnectionClosed = "nats_connection_closed_total",
            "Times the NATS connection was closed for good.";
        NatsDiscoveredServers = "nats_discovered_servers_total",
            "Times the cluster announced new servers.";
        NatsAsyncErrors = "nats_async_errors_total",
            "Errors that the NATS client met in the background.";
        JetstreamAdvisoriesReceived = "jetstream_advisories_received_total",
            "Advisories read.";
        JetstreamAdvisoriesFiltered = "jetstream_advisories_filtered_total",
            "Advisories on subjects that are not watched.";
        JetstreamAdvisoryParseErrors = "jetstream_advisory_parse_errors_total",
            "Advisories that could not be parsed.";
        JetstreamAdvisoryUnsupported = "jetstream_advisory_unsupported_total",
            "Advisories of an unknown kind.";
        JetstreamAdvisoryMaxDeliver = "jetstream_advisory_max_deliver_total",
            "Advisories that a message ran out of deliveries.";
        JetstreamAdvisoryNak = "jetstream_advisory_nak_total",
            "Advisories of a NAK.";
        JetstreamAdvisoryTerminated = "jetstream_advisory_terminated_total",
            "Advisories of a TERM.";
        JetstreamAdvisoryStreamQuorumLost = "jetstream_advisory_stream_quorum_lost_total",
            "Advisories that a stream lost its quorum.";
        JetstreamAdvisoryConsumerQuorumLost = "jetstream_advisory_consumer_quorum_lost_total",
            "Advisories that a consumer lost its quorum.";
        JetstreamAdvisoryStreamLeaderElected = "jetstream_advisory_stream_leader_elected_total",
            "Advisories of a stream's new leader.";
        JetstreamAdvisoryConsumerLeaderElected = "jetstream_advisory_consumer_leader_elected_total",
            "Advisories of a consumer's new leader.";
        JetstreamAdvisoryStreamAction = "jetstream_advisory_stream_action_total",
            "Advisories of a change to a stream.";
        JetstreamAdvisoryConsumerAction = "jetstream_advisory_consumer_action_total",
            "Advisories of a change to a consumer.";
        JetstreamAdvisoryApiAudit = "jetstream_advisory_api_audit_total",
            "Advisories of a JetStream API call.";
        PriorityLaneBatches = "priority_lane_batches_total",
            "Batches put in lane order.";
        PriorityLaneMessages = "priority_lane_messages_total",
            "Messages sorted into lanes.";
        PriorityLaneDefaulted = "priority_lane_defaulted_total",
            "Messages that fell to the default lane.";
        PriorityLaneRejected = "priority_lane_rejected_total",
            "Messages refused for their priority.";
        PolicyMessagesPassed = "policy_messages_passed_total",
            "Messages that passed the pre-sink policy.";
        PolicyMessagesRejected = "policy_messages_rejected_total",
            "Messages that the pre-sink policy refused.";
        PolicyBatchesPassed = "policy_batches_passed_total",
            "Batches in which a message passed the pre-sink policy.";
        PolicyBatchesRejected = "policy_batches_rejected_total",
            "Batches in which the pre-sink policy refused a message.";
        PolicyEvaluationErrors = "policy_evaluation_errors_total",
            "Messages on which the pre-sink policy could not decide.";
        MessageAuthenticityMessagesPassed = "message_authenticity_messages_passed_total",
            "Messages that passed the signature check.";
        MessageAuthenticityMessagesRejected = "message_authenticity_messages_rejected_total",
            "Messages that the signature check refused.";
        MessageAuthenticityBatchesPassed = "message_authenticity_batches_passed_total",
            "Batches in which a message passed the signature check.";
        MessageAuthenticityBatchesRejected = "message_authenticity_batches_rejected_total",
            "Batches in which the signature check refused a message.";
        MessageAuthenticityEvaluationErrors = "message_authenticity_evaluation_errors_total",
            "Messages on which the signature check could not decide.";
        SizePolicyMessagesPassed = "size_policy_messages_passed_total",
            "Messages that passed the size policy.";
        SizePolicyMessagesRejected = "size_policy_messages_rejected_total",
            "Messages that the size policy refused.";
        SizePolicyBatchesPassed = "size_policy_batches_passed_total",
            "Batches in which a message passed the size policy.";
        SizePolicyBatchesRejected = "size_policy_batches_rejected_total",
            "Batches in which the size policy refused a message.";
        SizePolicyEvaluationErrors = "size_policy_evaluation_errors_total",
            "Messages on which the size policy could not decide.";
        EventsStaleAtReceive = "events_stale_at_receive_total",
            "Events that were stale when they arrived.";
        EventsStaleAtStore = "events_stale_at_store_total",
            "Events that were stale when they were committed.";
        EventCreationTimestampMissing = "event_creation_timestamp_missing_total",
            "Events with no creation time.";
        EventCreationTimestampMalformed = "event_creation_timestamp_malformed_total",
            "Events whose Nats-Time-Stamp is not a time.";
        EventCreationTimestampFuture = "event_creation_timestamp_future_total",
            "Events dated further ahead than is tolerated.";
        OracleConflicts = "oracle_conflicts_total",
            "Key conflicts that Oracle reported.";
        OracleDuplicates = "oracle_duplicates_total",
            "Rows that Oracle already held.";
        OracleDuplicateIgnored = "oracle_duplicate_ignored_total",
            "Oracle rows that insert_ignore skipped.";
        OracleDuplicateNoop = "oracle_duplicate_noop_total",
            "Oracle rows that merge left as they were.";
        OracleMergeRows = "oracle_merge_rows_total",
            "Oracle rows committed by merge.";
        OracleMergeOutcomeUnknown = "oracle_merge_outcome_unknown_total",
            "Oracle rows that merge may have inserted or updated.";
        MysqlConflicts = "mysql_conflicts_total",
            "Key conflicts that MySQL reported.";
        MysqlDuplicates = "mysql_duplicates_total",
            "Rows that MySQL already held.";
        MysqlDuplicateIgnored = "mysql_duplicate_ignored_total",
            "MySQL rows that insert_ignore skipped.";
        MysqlDuplicateNoop = "mysql_duplicate_noop_total",
            "MySQL rows that upsert left as they were.";
        MysqlUpsertRows = "mysql_upsert_rows_total",
            "MySQL rows committed by upsert.";
        MysqlUpsertOutcomeUnknown = "mysql_upsert_outcome_unknown_total",
            "MySQL rows that upsert may have inserted or updated.";
        FanoutRouteMatches = "fanout_route_matches_total",
            "Times that a route matched.";
        FanoutMessagesRouted = "fanout_messages_routed_total",
            "Messages routed to a target or more.";
        FanoutMessagesNoRoute = "fanout_messages_no_route_total",
            "Messages routed to no target.";
        FanoutChildSinksSelected = "fanout_child_sinks_selected_total",
            "Targets chosen, over all messages.";
        FanoutRequiredChildSuccess = "fanout_required_child_success_total",
            "Writes that a required target committed.";
        FanoutRequiredChildFailure = "fanout_required_child_failure_total",
            "Writes that a required target failed.";
        FanoutOptionalChildSuccess = "fanout_optional_child_success_total",
            "Writes that an optional target committed in time.";
        FanoutOptionalChildFailure = "fanout_optional_child_failure_total",
            "Writes that an optional target failed.";
        FanoutOptionalChildTimeout = "fanout_optional_child_timeout_total",
            "Writes that an optional target did not end in time.";
        FanoutMessagesAcked = "fanout_messages_acked_total",
            "Routed messages that every required target committed.";
        FanoutMessagesAckBlocked = "fanout_messages_ack_blocked_total",
            "Routed messages that a required target held back.";
        DeadLetters = "dead_letters_total",
            "Dead letters, by the stage that refused them and the type of error.";
        PipelineRestarts = "pipeline_restarts_total",
            "Times that the pipeline was started again after a failure.";
        PipelineReloads = "pipeline_reloads_total",
            "Times that the pipeline was started again for a changed config.";
        KeysWithoutColumn = "keys_without_column_total",
            "Values of stored messages for whose keys \"auto\" has no column.";
        MessagesLeftUnread = "messages_left_unread_total",
            "Messages that left the stream before the consumer had read them.";
        MessagesAbandoned = "messages_abandoned_total",
            "Messages that used their last delivery without being stored.";
        MessagesDuplicate = "messages_duplicate_total",
            "Messages that every required sink held already.";
        MessagesDecoded = "messages_decoded_total",
            "Messages that a decode rule could read.";
        DecodeErrors = "decode_errors_total",
            "Messages that a decode rule rejected.";
        MessagesFiltered = "messages_filtered_total",
            "Messages that a filter or a route dropped.";
        MessagesWithoutRows = "messages_without_rows_total",
            "Messages that changed no row of a table, such as an empty list or a heartbeat.";
        OptionalCopiesMissed = "optional_copies_missed_total",
            "Copies that an optional sink did not get.";
    }
}

catalogue! {
    /// A value that is replaced.
    Gauge, extra from ConsumerPendingMessages {
        CurrentInProgressBatchesActive = "current_in_progress_batches_active",
            "Writes that progress signals keep alive now.";
        CurrentPriorityLanesActive = "current_priority_lanes_active",
            "Lanes that the latest batch used.";
        CurrentFanoutChildSinksSelected = "current_fanout_child_sinks_selected",
            "Targets chosen for the latest message.";
        LastSinkSuccessEpochSeconds = "last_sink_success_epoch_seconds",
            "Unix time of the latest commit that was acknowledged.";
        CurrentBatchMessages = "current_batch_messages",
            "Messages in the latest batch.";
        ConsumerPendingMessages = "consumer_pending_messages",
            "Messages in the stream that the consumer has not delivered yet.";
        ConsumerUnacknowledgedMessages = "consumer_unacknowledged_messages",
            "Messages delivered to any worker and not acknowledged yet.";
        StartEpochSeconds = "start_epoch_seconds",
            "Unix time at which counting began.";
        HeldMessages = "held_messages",
            "Messages in this worker's hands.";
        HeldBytes = "held_bytes",
            "Bytes that count against delivery.max_in_flight_bytes.";
        StrandedMessages = "stranded_messages",
            "Messages that could be neither stored nor dead-lettered.";
        OldestUnsettledAgeSeconds = "oldest_unsettled_age_seconds",
            "Time since the stream stored the oldest message that this worker took and is not settled.";
        LastCommitAgeSeconds = "last_commit_age_seconds",
            "Time since a sink last committed, or else since the start.";
        BacklogStalledSeconds = "backlog_stalled_seconds",
            "Time for which messages have waited and none was settled.";
    }
}

impl Gauge {
    /// The gauges that grow with the clock, from the moment that they were last given.
    pub const AGES: [Self; 3] = [
        Self::OldestUnsettledAgeSeconds,
        Self::LastCommitAgeSeconds,
        Self::BacklogStalledSeconds,
    ];
}

catalogue! {
    /// A series of which the count, sum, minimum, maximum and last value are kept.
    Observation {
        NatsFetchSeconds = "nats_fetch_seconds",
            "Time that a fetch took.";
        MessageMappingSeconds = "message_mapping_seconds",
            "Time to turn a batch of messages into records.";
        SinkBatchWriteSeconds = "sink_batch_write_seconds",
            "Time that a successful write took.";
        OracleExecuteSeconds = "oracle_execute_seconds",
            "Time that Oracle took to run a batch's statements.";
        OracleCommitSeconds = "oracle_commit_seconds",
            "Time that Oracle took to commit.";
        MessageAckSeconds = "message_ack_seconds",
            "Time to send a batch of ACKs.";
        MessageTermSeconds = "message_term_seconds",
            "Time to send a batch of TERMs.";
        InProgressHeartbeatSeconds = "in_progress_heartbeat_seconds",
            "Time to send progress signals.";
        RetryBackoffDelaySeconds = "retry_backoff_delay_seconds",
            "Delay asked for in a NAK.";
        AckConfirmationSeconds = "ack_confirmation_seconds",
            "Wait for the server to confirm an ACK.";
        EventAgeAtReceiveSeconds = "event_age_at_receive_seconds",
            "Age of an event when it arrived.";
        EventAgeAtStoreSeconds = "event_age_at_store_seconds",
            "Age of an event when it was committed.";
        EventSourceClockSkewSeconds = "event_source_clock_skew_seconds",
            "How far ahead of our clock an event was dated.";
        MysqlExecuteSeconds = "mysql_execute_seconds",
            "Time that MySQL took to run a batch's statements.";
        MysqlCommitSeconds = "mysql_commit_seconds",
            "Time that MySQL took to commit.";
        FanoutAckGateWaitSeconds = "fanout_ack_gate_wait_seconds",
            "Wait for the targets before an ACK.";
        FanoutBatchSeconds = "fanout_batch_seconds",
            "Time from routing a batch to its ACK.";
    }
}

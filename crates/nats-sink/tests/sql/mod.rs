//! The SQL sinks against real databases. A database joins with a [`Store`] and a line below.

mod audits;
pub mod auto;
mod blame;
mod changes;
mod changes_in_stages;
mod column_types;
mod custody;
mod deadlines;
mod definitions;
mod deletes;
mod duckdb;
mod elements;
mod faults;
mod formats;
mod infer_fields;
mod keys;
mod kills;
mod lineage;
mod logins;
mod mysql;
pub mod own_table;
mod permissions;
mod pooler;
mod postgres;
mod producers;
pub mod projections;
mod recipes;
mod repair;
pub mod servers;
mod sqlite;
pub mod store;
mod tls;
mod user_tables;
mod values;

use nats_sink_model::sink::suite;

use self::mysql::tables;
use self::store::Store;
use crate::decode::originals;
use crate::digits;
use crate::payloads::nul;
use crate::transform::leaks;

/// Declares one test for each case, on a fresh table. `None` in place of a store is a skip.
macro_rules! cases {
    ($store:expr; $($module:ident::$case:ident),* $(,)?) => {$(
        #[tokio::test]
        async fn $case() {
            if let Some(store) = $store {
                $module::$case(&store).await;
            }
        }
    )*};
}

/// What every SQL sink must pass, and then the further cases that are listed.
macro_rules! database {
    ($name:ident, $store:expr; $($more:tt)*) => {
        mod $name {
            use super::*;

            cases! {
                $store;
                suite::what_is_reported_stored_can_be_read_back_at_once,
                suite::a_batch_written_again_after_a_restart_is_recognised,
                suite::a_record_that_comes_twice_in_a_batch_is_recognised,
                suite::one_bad_record_is_refused_alone,
                suite::an_outage_blames_no_record_and_heals,
                suite::a_recreated_stream_is_no_duplicate_and_overwrites_nothing,
                audits::doctor_finds_sequences_that_collide_with_a_re_created_streams,
                audits::verify_finds_a_lost_row_where_messages_share_keys,
                auto::a_key_becomes_a_quoted_name_or_no_column,
                auto::a_table_that_exists_is_filled_as_it_is,
                auto::a_widened_column_keeps_its_rules,
                auto::debeziums_schema_gives_the_types_of_new_columns,
                auto::init_writes_the_fields_of_a_table,
                auto::the_first_messages_make_a_table_that_later_ones_extend,
                auto::two_workers_evolve_one_table_at_once,
                auto::verify_and_trace_read_the_fields_from_the_table,
                blame::a_table_that_is_missing_holds_up_no_other_table,
                blame::a_null_in_an_optional_event_column_is_only_a_suspect,
                column_types::a_column_of_any_type_takes_a_value_exactly_or_rejects_it,
                column_types::a_key_has_one_row_however_it_is_spelt,
                column_types::times_stay_whole_in_columns_of_text,
                column_types::uuids_bytes_and_lists_are_stored_and_read_back,
                user_tables::a_driver_takes_any_subset_of_the_columns,
                user_tables::a_name_may_be_any_text,
                user_tables::the_catalog_says_what_fills_each_column,
                changes::a_partial_put_needs_no_value_for_a_column_that_refuses_null,
                changes::a_truncate_removes_only_what_is_older,
                changes::changes_in_any_order_by_several_writers_give_the_models_table,
                changes::the_rows_of_a_message_are_stored_once_in_a_table_without_a_key,
                custody::a_row_keeps_all_the_evidence,
                custody::verify_finds_an_altered_and_a_deleted_row,
                faults::a_killed_worker_loses_and_repeats_nothing,
                faults::a_missing_table_blames_no_record_and_is_found_by_the_check,
                faults::a_null_that_the_table_forbids_is_one_dead_letter,
                faults::a_row_that_the_database_refuses_costs_only_itself,
                faults::doctor_finds_what_is_missing_and_creates_none_of_it,
                definitions::after_the_clock_steps_back_the_sequence_decides,
                deletes::a_bucket_that_a_kv_client_writes_equals_its_table,
                deletes::a_column_that_a_message_leaves_out_can_be_kept,
                deletes::an_empty_body_deletes_or_marks_its_row_whatever_the_stages,
                deletes::debeziums_events_reach_the_table_of_their_route_in_any_order,
                elements::a_messages_rows_are_stored_once_under_each_kind_of_key,
                elements::verify_knows_the_rows_of_a_corrected_message,
                elements::each_route_has_its_own_columns_and_key,
                elements::verify_and_trace_look_for_every_row_of_a_message,
                kills::kills_leave_each_row_of_a_list_once,
                kills::random_puts_and_deletes_give_the_models_table,
                digits::long_numbers_keep_their_digits,
                keys::keys_compare_as_bytes,
                keys::the_newest_message_wins_in_whatever_order_they_come,
                keys::each_mode_deals_with_a_key_that_is_taken,
                own_table::a_column_that_a_message_lacks_gets_its_default,
                own_table::a_late_message_of_a_restored_stream_is_stored_in_a_table_without_a_key,
                own_table::a_row_may_consist_of_defaults,
                own_table::a_table_without_a_key_takes_each_message_once,
                own_table::any_event_columns_recognise_a_redelivery,
                own_table::the_newest_message_wins_in_a_table_without_a_stamp,
                own_table::verify_and_replay_work_on_a_keyed_table_without_a_stamp,
                own_table::verify_counts_the_rows_of_a_table_without_a_key,
                projections::a_delete_finds_exactly_its_key_of_each_type,
                projections::deletes_pass_the_suite,
                projections::messages_without_rows_pass_the_suite,
                projections::no_row_of_a_message_is_stored_unless_all_are,
                projections::the_newer_of_a_put_and_a_delete_wins,
                projections::three_rows_in_two_tables_pass_the_suite,
                producers::a_text_payload_and_its_place_fill_columns,
                producers::a_time_in_a_key_is_never_cut,
                producers::flags_amounts_and_empty_strings_are_read_as_producers_write_them,
                producers::times_are_read_as_producers_write_them,
                leaks::no_row_holds_a_masked_value,
                originals::a_row_gives_back_the_bytes_as_published,
                lineage::lineage_finds_exactly_the_rows_with_a_value,
                repair::a_replay_and_a_correction_store_each_message_once,
                values::a_field_that_is_added_gets_a_column_and_one_that_changes_stops_the_sink,
                values::large_rows_and_batches_are_stored_whole,
                values::no_part_of_a_message_becomes_sql,
                values::odd_text_is_stored_or_refused_alone,
                values::typed_values_are_stored_exactly,
                $($more)*
            }
        }
    };
}

/// Adds what only a database on a network can show.
macro_rules! server {
    ($name:ident, $store:expr; $($more:tt)*) => {
        database! {
            $name, $store;
            definitions::a_key_that_is_dropped_between_two_writes_stores_no_key_twice,
            user_tables::a_view_that_takes_inserts_is_written_to,
            user_tables::workers_that_widen_a_column_at_once_narrow_nothing,
            user_tables::partitions_by_time_store_each_message_once,
            faults::a_connection_lost_in_commit_gives_no_duplicate,
            faults::a_counter_that_has_run_out_blames_no_record,
            faults::a_refused_login_or_right_blames_no_record_and_is_found_by_the_check,
            faults::a_right_or_a_disk_that_is_lost_in_mid_run_blames_no_record,
            faults::a_sequence_column_that_is_outgrown_blames_no_record,
            faults::a_value_that_is_too_long_costs_only_its_row,
            faults::a_time_column_that_is_too_narrow_blames_no_record,
            faults::an_outage_that_outlasts_max_deliver_abandons_nothing,
            faults::nothing_is_acknowledged_while_the_database_is_down,
            faults::workers_that_create_the_same_table_or_column_at_once_all_succeed,
            keys::writers_that_race_agree_on_the_newest,
            own_table::test_sink_prints_the_side_table_that_it_may_not_create,
            tls::the_certificate_is_checked_as_far_as_the_config_asks,
            $($more)*
        }
    };
}

macro_rules! mysql_server {
    ($name:ident, $store:expr) => {
        server! {
            $name, $store;
            custody::rows_that_nats_sinks_wrote_are_verified,
            deadlines::a_silent_connection_is_replaced_and_its_locks_are_released,
            mysql::a_column_that_is_narrowed_under_a_running_sink_rounds_nothing,
            mysql::a_key_that_ignores_case_never_merges_two_messages,
            mysql::a_row_beyond_the_packet_limit_is_refused_alone,
            mysql::a_table_without_the_configured_key_is_written_by_its_own,
            mysql::duplicates_are_counted,
            mysql::insert_ignore_cuts_nothing,
            tables::a_column_that_changes_during_a_run_changes_no_value,
            tables::a_key_that_compares_loosely_is_warned_of,
            tables::a_refusal_that_names_none_of_our_values_is_only_suspect,
            tables::a_row_too_wide_for_its_page_is_refused_alone,
            tables::a_second_unique_key_overwrites_no_other_row,
            tables::a_table_that_would_refuse_every_row_fails_the_check,
            tables::a_timestamp_column_gets_its_instant_and_a_default_the_local_time,
            tables::a_value_that_its_column_would_change_is_refused_alone,
            tables::an_account_with_rights_on_columns_only_can_write,
            tables::an_engine_without_transactions_is_refused_unless_allowed,
            tables::an_older_message_with_the_same_id_overwrites_nothing,
            tables::no_write_rests_on_the_state_of_its_session,
        }
    };
}

mysql_server!(on_mariadb, Store::on(servers::mariadb()).await);
mysql_server!(on_mysql, Store::on(servers::mysql()).await);
server! {
    on_postgres, Store::on(servers::postgres()).await;
    auto::a_change_that_the_database_refuses_holds_up_no_other_message,
    blame::a_required_column_that_is_not_filled_is_found_before_a_write,
    blame::a_row_that_a_trigger_refuses_or_drops_is_only_a_suspect,
    blame::a_sequence_that_lags_or_outgrows_its_column_rejects_nothing,
    blame::a_value_that_a_columns_type_refuses_is_rejected,
    blame::no_words_of_a_trigger_reach_the_log,
    blame::only_a_constraint_on_the_messages_own_values_rejects_it,
    deadlines::a_silent_connection_is_replaced_and_its_locks_are_released,
    deadlines::a_write_that_the_server_is_working_on_may_outlast_the_timeout,
    definitions::a_column_that_is_narrowed_between_two_writes_rounds_nothing,
    definitions::a_key_that_ignores_case_takes_no_other_keys_row,
    definitions::a_padded_key_is_recognised_and_loses_no_spaces,
    definitions::a_rule_that_diverts_rows_is_refused,
    definitions::a_table_that_a_crash_empties_is_refused_unless_allowed,
    definitions::row_level_security_is_found_before_a_write,
    definitions::an_odd_header_or_json_field_leaves_its_postgres_column_queryable,
    column_types::a_partial_update_that_its_column_refuses_is_rejected_at_once,
    column_types::auto_reads_empty_text_as_null_where_the_type_has_no_such_value,
    column_types::bad_text_for_an_extensions_type_holds_up_no_other_message,
    column_types::verify_passes_a_key_that_its_column_refused_and_json_in_an_array,
    user_tables::a_policy_costs_only_the_rows_that_it_refuses_or_hides,
    user_tables::an_identity_column_takes_the_number_of_a_message,
    user_tables::the_lower_case_name_wins_where_it_exists,
    logins::postgres_verifies_tls_by_default_and_as_libpq_is_told,
    logins::postgres_is_found_among_several_hosts,
    nul::a_nul_leaves_every_json_column_of_postgres_queryable,
    nul::a_nul_leaves_a_json_field_queryable,
    nul::a_nul_leaves_an_ingested_table_queryable,
    pooler::a_stronger_synchronous_commit_is_kept,
    pooler::clients_that_share_a_session_each_fill_their_own_table,
    projections::a_delete_that_a_trigger_skips_is_not_acknowledged,
    postgres::a_batch_of_many_statements_is_stored_whole_or_not_at_all,
    postgres::a_row_may_refer_to_a_later_one_of_a_large_batch,
    postgres::a_column_that_changes_its_type_under_a_running_sink_is_noticed,
    postgres::a_database_that_is_read_only_blames_no_record,
    postgres::a_sequence_that_lags_its_rows_blames_no_record,
}
database! {
    on_duckdb, Some(Store::duckdb());
    blame::a_required_column_that_is_not_filled_is_found_before_a_write,
    blame::a_sequence_that_lags_or_outgrows_its_column_rejects_nothing,
    blame::many_bad_rows_are_all_found_in_one_write,
    blame::only_a_constraint_on_the_messages_own_values_rejects_it,
    definitions::a_column_that_is_narrowed_between_two_writes_rounds_nothing,
    definitions::a_key_that_ignores_case_takes_no_other_keys_row,
    permissions::files_are_private_unless_the_config_widens_them,
    permissions::the_log_and_the_spill_folder_are_private_and_do_not_stay,
    keys::writers_that_race_agree_on_the_newest,
    sqlite::a_file_that_is_deleted_takes_no_more_records,
    sqlite::a_full_disk_blames_no_record,
    duckdb::a_file_that_stays_open_is_not_committed_to_once_it_is_gone,
    duckdb::an_analyst_can_hold_the_file_while_the_worker_runs,
    duckdb::a_repeated_check_leaves_the_file_to_an_analyst_but_misses_no_deletion,
}
database! {
    on_sqlite, Some(Store::sqlite());
    blame::a_required_column_that_is_not_filled_is_found_before_a_write,
    blame::a_row_that_a_trigger_refuses_or_drops_is_only_a_suspect,
    blame::only_a_constraint_on_the_messages_own_values_rejects_it,
    deadlines::a_statement_that_never_ends_is_stopped,
    definitions::a_column_declared_as_json_rounds_no_number,
    definitions::a_key_that_is_dropped_between_two_writes_stores_no_key_twice,
    user_tables::a_view_that_takes_inserts_is_written_to,
    definitions::a_column_that_is_narrowed_between_two_writes_rounds_nothing,
    definitions::a_key_that_ignores_case_takes_no_other_keys_row,
    permissions::files_are_private_unless_the_config_widens_them,
    keys::writers_that_race_agree_on_the_newest,
    sqlite::a_file_that_is_deleted_takes_no_more_records,
    sqlite::a_full_disk_blames_no_record,
    projections::a_delete_that_a_trigger_skips_is_not_acknowledged,
    sqlite::a_value_that_does_not_fit_is_dead_lettered_by_the_name_of_its_field,
}

//! The data that the stages hand on: sites, readings, events and reports.

pub(crate) mod allocation;
pub(crate) mod cost;
pub(crate) mod driver_time;
pub(crate) mod hearers;
pub(crate) mod reading;
pub(crate) mod report;
pub(crate) mod schema;
pub(crate) mod sight;
pub(crate) mod site;
pub(crate) mod span_fields;

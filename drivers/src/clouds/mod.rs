//! The clouds with an HTTP API, and in `api` what they share.

pub mod api;
pub mod azure;
pub mod ec2;
pub mod gce;
pub mod openstack;

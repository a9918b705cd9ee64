//! Hardware command queues.

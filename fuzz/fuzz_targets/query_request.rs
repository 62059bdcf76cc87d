//! The parameters of a request to the query service, and the layout of its reply.
#![no_main]

use libfuzzer_sys::fuzz_target;
use settee::query::Value;
use settee::server::Server;

fuzz_target!(|body: &[u8]| {
    for content_type in ["application/json", "application/x-www-form-urlencoded"] {
        if let Some((arguments, pretty)) = Server::read_query(content_type, body) {
            assert_eq!(Value::from_json(pretty), Value::from_json(arguments.to_json()));
        }
    }
});

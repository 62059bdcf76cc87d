//! The options of `settee serve` for MQTT and for the readings that it is sent.

use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use settee::intake::{IntakeOptions, TopicPattern};
use settee::server::{Broker, BrokerUrl, Config, Service};

use super::arguments::Global;
use super::ingest::Layout;
use super::{Failure, Messages, Result};

#[derive(Args)]
#[command(about = None, long_about = None, next_help_heading = "Readings over MQTT and InfluxDB's protocol")]
pub struct IntakeFlags {
    /// Take readings from MQTT devices on this port, usually 1883. 0 picks a free one
    #[arg(long, value_name = "PORT")]
    mqtt: Option<u16>,
    /// Subscribe to this broker: mqtt://HOST[:PORT] or mqtts://HOST[:PORT]
    #[arg(long, value_name = "URL")]
    mqtt_broker: Option<String>,
    /// What a topic's levels mean, as in 'plant/{site}/{device}/{field}', and what to subscribe to. May be repeated
    /// [default: #]
    #[arg(long, value_name = "PATTERN")]
    mqtt_topic: Vec<TopicPattern>,
    /// Store no messages of these topics, as in 'homeassistant/#'. May be repeated
    #[arg(long, value_name = "FILTER")]
    mqtt_ignore: Vec<TopicPattern>,
    /// The name to log in to the broker with
    #[arg(long, value_name = "NAME", env = "MQTT_USERNAME")]
    mqtt_user: Option<String>,
    /// That user's password. Other users of the machine can see a command line, so prefer the variable
    #[arg(
        long,
        value_name = "PASSWORD",
        env = "MQTT_PASSWORD",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    mqtt_password: Option<String>,
    /// The name of the session at the broker [default: one that the store makes up and keeps]
    #[arg(long, value_name = "ID", requires = "mqtt_broker", value_parser = NonEmptyStringValueParser::new())]
    mqtt_client_id: Option<String>,
    /// The PEM certificates that an mqtts:// broker is verified with
    #[arg(long, value_name = "FILE", requires = "mqtt_broker")]
    mqtt_cacert: Option<PathBuf>,
    /// Give every reading the time at which it arrives, for devices whose clocks cannot be trusted
    #[arg(long, conflicts_with = "time")]
    arrival_time: bool,
    #[command(flatten)]
    layout: Layout,
}

impl IntakeFlags {
    pub fn add_to(&self, mut config: Config, global: &Global, stderr: &Messages) -> Result<Config> {
        config.ports.extend(self.mqtt.map(|port| (Service::Mqtt.plain(), port)));
        let stderr = stderr.clone();
        config.intake = IntakeOptions {
            scope: global.scope.to_string(),
            layout: self.layout.clone().options(),
            arrival_time: self.arrival_time,
            topics: self.mqtt_topic.clone(),
            ignored_topics: self.mqtt_ignore.clone(),
            notify: Some(Arc::new(move |line| stderr.say(line))),
        };
        config.broker = self.mqtt_broker.as_deref().map(|url| self.broker(url)).transpose()?;
        if !(config.has_mqtt() || self.mqtt_topic.is_empty() && self.mqtt_ignore.is_empty()) {
            return Err(Failure::WrongUsage(
                "--mqtt-topic and --mqtt-ignore need --mqtt or --mqtt-broker".into(),
            ));
        }
        if config.tls.is_none() && config.ports.contains_key(&Service::Mqtt.secure()) {
            return Err(Failure::WrongUsage("the port mqttSSL needs --tls".into()));
        }
        Ok(config)
    }

    /// The URL is not left to the argument parser, which would print one that has a password.
    fn broker(&self, url: &str) -> Result<Broker> {
        let wrong = |rule: &dyn std::fmt::Display| Failure::WrongUsage(format!("--mqtt-broker: {rule}"));
        let url: BrokerUrl = url.parse().map_err(|rule| wrong(&rule))?;
        match (url.is_secure, &self.mqtt_cacert, &self.mqtt_user, &self.mqtt_password) {
            (true, None, ..) => Err(wrong(
                &"mqtts:// needs --mqtt-cacert FILE; for a public broker, /etc/ssl/certs/ca-certificates.crt",
            )),
            (false, Some(_), ..) => Err(wrong(&"--mqtt-cacert is for an mqtts:// URL")),
            (.., None, Some(_)) => Err(wrong(&"a password needs --mqtt-user or MQTT_USERNAME")),
            (_, trusted, user, password) => Ok(Broker {
                url,
                user: user.clone(),
                password: password.clone(),
                client_id: self.mqtt_client_id.clone(),
                trusted: trusted.clone(),
            }),
        }
    }
}

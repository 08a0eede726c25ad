//! The steps `from-json`, `from-avro` and `to-avro`.

use tributary::functions::{call, col, expr, lit, when};
use tributary::names::ddl;
use tributary::{Column, DataFrame, DataType, Error, Result, Session};
use tributary_io::AvroSchema;

use crate::{Conversion, DeclaredSchema, Framing};

const DECODER: &str = "from_confluent_avro";

impl Conversion {
    pub(crate) fn frame(&self, session: &Session) -> Result<DataFrame> {
        let mut frame = session.table(&self.view)?;
        for (column, alias) in &self.columns {
            let data_type = frame.select([column])?.schema()[0].data_type.clone();
            let converted = match self.function {
                "from_json" => self.read_json(col(column), &data_type),
                "from_avro" => self.read_avro(col(column), session),
                _ => self.write_avro(col(column), &data_type),
            };
            frame = frame.with_column(alias, converted?)?;
        }
        match self.select.is_empty() {
            true => Ok(frame),
            false => frame.select(&self.select),
        }
    }

    fn schema(&self) -> Result<&DeclaredSchema> {
        let schema = self.schema.as_ref();
        schema.ok_or_else(|| Error::plain("the step needs the option `schema`"))
    }

    /// Parses JSON, after removing Confluent's frame from the messages that have one. A frame
    /// starts with a zero byte, which JSON never does.
    fn read_json(&self, mut value: Column, data_type: &DataType) -> Result<Column> {
        if *data_type == DataType::Binary || self.framing == Framing::Confluent {
            let bytes = value.cast("binary");
            let has_frame = call("substring", [bytes.clone(), lit(1), lit(1)]).eq(expr("X'00'"));
            let payload = call("substring", [bytes.clone(), lit(6)]);
            value = when(has_frame, payload).otherwise(bytes).cast("string");
        }
        let schema = ddl(&self.schema()?.data_type());
        Ok(call("from_json", [value, lit(&*schema)]))
    }

    fn read_avro(&self, value: Column, session: &Session) -> Result<Column> {
        let (schema, framing) = (self.schema()?, self.framing);
        let text = schema.to_avro()?;
        let registered = match (schema.registered.clone(), framing) {
            (Some(registered), Framing::Auto | Framing::Confluent) => registered,
            (None, Framing::Confluent) => return Err(needs_registry()),
            _ => return Ok(call("from_avro", [value, lit(&*text)])),
        };
        if session.backend().is_some() {
            let error =
                Error::unsupported("on Spark, decoding by each message's own registered schema");
            return Err(
                error.with_help("cut the frame off in a `sql` step, and set `framing: none`")
            );
        }
        let reader = AvroSchema::parse(&text)?;
        session.register_decoder(DECODER, reader.data_type().clone(), move |message| {
            registered.decode(&reader, message, framing)
        });
        Ok(call(DECODER, [value]))
    }

    fn write_avro(&self, value: Column, data_type: &DataType) -> Result<Column> {
        let text = match &self.schema {
            Some(schema) => schema.to_avro()?,
            None => AvroSchema::describe(data_type)?,
        };
        let payload = call("to_avro", [value, lit(&*text)]);
        if self.framing != Framing::Confluent {
            return Ok(payload);
        }
        let id = self
            .schema
            .as_ref()
            .and_then(|it| it.registered.as_ref()?.id);
        let frame = format!("X'00{:08X}'", id.ok_or_else(needs_registry)?);
        Ok(call("concat", [expr(&frame), payload]))
    }
}

fn needs_registry() -> Error {
    Error::plain("Confluent's framing needs a schema of the kind `schema-registry`")
}

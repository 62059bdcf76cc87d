//! `CREATE EXTERNAL COLLECTION`, `DROP EXTERNAL COLLECTION` and `COPY … TO`, after Couchbase Analytics.

use super::{Kind, Parser};
use crate::Result;
use crate::external::{Field, FieldType};
use crate::syntax::{CopyTo, Definition, Expr, Quoted, Statement, Verb};

impl Parser<'_> {
    /// What follows `CREATE EXTERNAL` or `DROP EXTERNAL`.
    pub(super) fn external_collection(&mut self, verb: Verb) -> Result<Definition> {
        self.skip("ANALYTICS");
        if !self.skip("DATASET") {
            self.expect("COLLECTION")?;
        }
        let (name, lenient) = self.leniently(verb, Self::name)?;
        if verb == Verb::Drop {
            return Ok(Definition::DropExternal { name, lenient });
        }
        let fields = if self.eat("(") { self.list_until(")", Self::declared_field)? } else { Vec::new() };
        self.expect("ON")?;
        let location = self.location()?;
        let path = if self.eat_any(&["PATH", "USING"]) { self.string()? } else { "".into() };
        self.refuse_link()?;
        Ok(Definition::CreateExternal { name, lenient, fields, location, path, with: self.options()? })
    }

    fn declared_field(&mut self) -> Result<Field> {
        let name = self.any_identifier()?.name.to_string();
        let kind = self.expect_choice(&[
            ("BOOLEAN", FieldType::Boolean),
            ("BIGINT", FieldType::Int),
            ("INT", FieldType::Int),
            ("DOUBLE", FieldType::Double),
            ("STRING", FieldType::String),
        ])?;
        Ok(Field { name, kind, required: self.after("NOT", |parser| parser.expect("UNKNOWN"))?.is_some() })
    }

    /// A string or a parameter. As in Couchbase, a name is that of an S3 bucket.
    fn location(&mut self) -> Result<Expr> {
        let location = match self.peek().kind {
            Kind::Word | Kind::Quoted => {
                let name = self.word()?;
                if name.contains(['/', ':']) || !self.peek().is_any(&["AT", "PATH", "USING"]) {
                    return Err(self
                        .error("a location is a string in quotes, such as 'data/' or 's3://bucket/prefix'"));
                }
                Expr::Literal(format!("s3://{name}").into())
            }
            Kind::Parameter => self.expr()?,
            _ => Expr::Literal(self.string()?.into()),
        };
        self.refuse_link().map(|()| location)
    }

    fn refuse_link(&self) -> Result<()> {
        if self.peek().is("AT") {
            return Err(
                self.unsupported("links; leave out AT, and set the endpoint and keys in the AWS_* variables")
            );
        }
        Ok(())
    }

    /// What follows `COPY`.
    pub(super) fn copy_to(&mut self) -> Result<Statement> {
        let query = if self.peek().is("(") {
            self.in_parentheses(Self::select)?
        } else if self.peek().is("INTO") {
            return Err(self.unsupported("COPY INTO; use INSERT … SELECT from an external collection"));
        } else {
            let name = self.name()?;
            let parts: Vec<_> = name.parts.iter().map(|part| Quoted(part).to_string()).collect();
            let namespace = name.namespace.map(|it| format!("{}:", Quoted(&it))).unwrap_or_default();
            let text = format!("SELECT RAW `the row` FROM {namespace}{} AS `the row`", parts.join("."));
            Parser::whole(&text, |parser| parser.select())?
        };
        self.expect("TO")?;
        Ok(Statement::Copy(Box::new(CopyTo { query, to: self.location()?, with: self.options()? })))
    }
}

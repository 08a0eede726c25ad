//! The errors of a call, as Java exceptions. Clients tell failures apart by the exception's class
//! name.

use std::io;

pub(crate) type Result<T> = std::result::Result<T, Exception>;

#[derive(Debug)]
pub(crate) struct Exception {
    pub class: Class,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Class {
    AlreadyBeingCreated,
    FileAlreadyExists,
    FileNotFound,
    IllegalArgument,
    InvalidPath,
    Io,
    LeaseExpired,
    NoSuchMethod,
    ParentNotDirectory,
    PathIsNotEmptyDirectory,
    ReplicaNotFound,
}

impl Class {
    pub(crate) fn because(self, message: impl Into<String>) -> Exception {
        Exception {
            class: self,
            message: message.into(),
        }
    }

    pub(crate) fn java_name(self) -> &'static str {
        match self {
            Self::AlreadyBeingCreated => {
                "org.apache.hadoop.hdfs.protocol.AlreadyBeingCreatedException"
            }
            Self::FileAlreadyExists => "org.apache.hadoop.fs.FileAlreadyExistsException",
            Self::FileNotFound => "java.io.FileNotFoundException",
            Self::IllegalArgument => "org.apache.hadoop.HadoopIllegalArgumentException",
            Self::InvalidPath => "org.apache.hadoop.fs.InvalidPathException",
            Self::Io => "java.io.IOException",
            Self::LeaseExpired => "org.apache.hadoop.hdfs.server.namenode.LeaseExpiredException",
            Self::NoSuchMethod => "org.apache.hadoop.ipc.RpcNoSuchMethodException",
            Self::ParentNotDirectory => "org.apache.hadoop.fs.ParentNotDirectoryException",
            Self::PathIsNotEmptyDirectory => {
                "org.apache.hadoop.fs.PathIsNotEmptyDirectoryException"
            }
            Self::ReplicaNotFound => {
                "org.apache.hadoop.hdfs.server.datanode.ReplicaNotFoundException"
            }
        }
    }
}

impl From<io::Error> for Exception {
    fn from(error: io::Error) -> Self {
        Class::Io.because(error.to_string())
    }
}

impl From<Exception> for io::Error {
    fn from(exception: Exception) -> Self {
        let kind = match exception.class {
            Class::FileNotFound => io::ErrorKind::NotFound,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, exception.message)
    }
}

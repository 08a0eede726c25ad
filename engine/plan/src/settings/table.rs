//! The table of settings: what we do with each key of Spark, Hadoop, Hive, Delta and Parquet.
//!
//! `docs/settings.md` is generated from it. [`Group::keys`] explains the notation. Of the patterns
//! that match a key, the longest counts. Hadoop's keys stand here without `spark.hadoop.`.

type Text = &'static str;

const fn group(treatment: Treatment, prefix: Text, keys: Text, note: Text) -> Group {
    Group {
        treatment,
        prefix,
        keys,
        note,
        protects_data: false,
    }
}

const fn honoured(prefix: Text, keys: Text, meaning: Text) -> Group {
    group(Treatment::Honoured, prefix, keys, meaning)
}

const fn harmless(prefix: Text, keys: Text, reason: Text) -> Group {
    group(Treatment::Harmless, prefix, keys, reason)
}

const fn harmless_at(prefix: Text, keys: Text, reason: Text) -> Group {
    group(Treatment::HarmlessAt, prefix, keys, reason)
}

const fn refused(prefix: Text, keys: Text, reason: Text) -> Group {
    group(Treatment::Refused, prefix, keys, reason)
}

const fn protecting_data(group: Group) -> Group {
    Group {
        protects_data: true,
        ..group
    }
}

pub const GROUPS: &[Group] = &[
    // Honoured.
    honoured(
        "spark.sql.",
        "ansi.enabled=true|false",
        "overflow, division by zero and bad casts are errors, not nulls",
    ),
    honoured(
        "spark.",
        "sql.session.timeZone=UTC|* driver.extraJavaOptions driver.defaultJavaOptions",
        "the session's time zone; of Java's options only `-Duser.timezone` counts, as its default",
    ),
    honoured("spark.sql.", "legacy.timeParserPolicy=CORRECTED|LEGACY|EXCEPTION", "`LEGACY` reads and writes datetime patterns as [Spark 2 did](functions.md#differences-from-spark)"),
    honoured("spark.sql.", "decimalOperations.allowPrecisionLoss=true|false", "`false` keeps a decimal result's places, and fails where its digits then do not fit"),
    honoured("spark.sql.", "mapKeyDedupPolicy=EXCEPTION|LAST_WIN", "what a function does that would make a map with one key twice"),
    honoured("spark.sql.", "groupByOrdinal=true|false orderByOrdinal=true|false", "whether a number in `GROUP BY` or `ORDER BY` is a position"),
    honoured("spark.sql.", "groupByAliases=true|false", "whether `GROUP BY` may name an alias of the select list"),
    honoured("spark.sql.", "timestampType=TIMESTAMP_LTZ|TIMESTAMP_NTZ", "what a plain [`TIMESTAMP`](sql.md#types) stands for"),
    honoured("spark.sql.legacy.", "setopsPrecedence.enabled=false|true parser.havingWithoutGroupByAsWhere=false|true
         allowParameterlessCount=false|true allowStarWithSingleTableIdentifierInCount=false|true", "`true` reads these forms of SQL as Spark 2 did"),
    honoured("spark.sql.", "binaryOutputStyle=HEX_DISCRETE|UTF-8|BASIC|BASE64|HEX", "how `to_csv` and `to_xml` write binary values, and `from_xml` reads them"),
    honoured("spark.sql.legacy.", "consecutiveStringLiterals.enabled=false|true", "`true` reads `'it''s'` in an expression as two strings side by side, which give `its`"),
    honoured("spark.sql.legacy.", "nullInEmptyListBehavior", "`true` makes `NULL IN` an empty list or subquery null, and not false; the default is `true` only with ANSI mode off"),
    honoured("spark.sql.optimizer.", "optimizeUncorrelatedInSubqueriesInJoinCondition.enabled=true|false", "`false` lets `IN (subquery)` in a join's condition be [null](sql.md#differences-from-spark)"),
    honoured("spark.sql.", "prioritizeOrdinalResolutionInSort.enabled=true|false", "`false` lets a position in `ORDER BY` go on past the select list, to the other columns that the sort reads"),
    honoured("", "spark.sql.orc.compression.codec=zstd|* orc.compress", "the default of `compression` for ORC; the first key wins"),
    honoured(
        "spark.sql.",
        "cteRecursionLevelLimit=100|*",
        "the most rounds of a recursive query; `-1` for no limit",
    ),
    honoured(
        "spark.sql.function.",
        "concatBinaryAsString=false|true eltOutputAsString=false|true",
        "whether `concat` and `elt` give a string where all their values are binary",
    ),
    honoured(
        "spark.sql.legacy.",
        "negativeIndexInArrayInsert=false|true",
        "`true` makes `array_insert` put an element at -1 before the last, and not after it",
    ),
    honoured(
        "spark.sql.legacy.",
        "raiseErrorWithoutErrorClass=false|true",
        "`true` gives the errors of `raise_error` and `assert_true` Spark's legacy class",
    ),
    honoured(
        "spark.sql.legacy.",
        "javaCharsets=false|true codingErrorAction=false|true",
        "`encode` and `decode` take [more character sets](functions.md#differences-from-spark), and replace what does not fit",
    ),
    honoured(
        "spark.sql.",
        "optimizer.excludedRules",
        "rules to turn off, by the names that `explain --extended` shows",
    ),
    honoured(
        "",
        "spark.sql.warehouse.dir=spark-warehouse|* hive.metastore.warehouse.dir",
        "where [tables](sql.md#tables) are; the first key wins",
    ),
    honoured(
        "spark.sql.",
        "sources.partitionOverwriteMode=STATIC|DYNAMIC",
        "`DYNAMIC` replaces only the partitions that are written",
    ),
    honoured(
        "hive.exec.",
        "dynamic.partition=true|false dynamic.partition.mode",
        "whether an insert into a Hive table may take its partitions from its rows",
    ),
    honoured(
        "",
        "spark.sql.parquet.compression.codec=snappy|* parquet.compression",
        "the default of `compression` for Parquet and Delta; the first key wins",
    ),
    honoured(
        "",
        "spark.sql.avro.compression.codec=snappy|* avro.output.codec",
        "the default of `compression` for Avro; the first key wins",
    ),
    honoured(
        "",
        "mapreduce.output.fileoutputformat.compress=false|true
         mapreduce.output.fileoutputformat.compress.codec
         mapred.output.compress=false|true mapred.output.compression.codec",
        "the default of `compression` for CSV, JSON and text",
    ),
    honoured(
        "spark.sql.",
        "files.maxRecordsPerFile=0|*",
        "the default of `maxRecordsPerFile`",
    ),
    honoured(
        "spark.sql.",
        "jsonGenerator.ignoreNullFields=true|false",
        "the default of `ignoreNullFields`, for JSON files and `to_json`",
    ),
    honoured(
        "spark.sql.",
        "parquet.datetimeRebaseModeInRead parquet.int96RebaseModeInRead
         avro.datetimeRebaseModeInRead legacy.parquet.datetimeRebaseModeInRead
         legacy.parquet.int96RebaseModeInRead legacy.avro.datetimeRebaseModeInRead",
        "the defaults of `datetimeRebaseMode` and `int96RebaseMode`",
    ),
    honoured(
        "spark.sql.",
        "streaming.checkpointLocation streaming.schemaInference=false|true",
        "see [Streams](streaming.md)",
    ),
    honoured(
        "spark.databricks.delta.",
        "write.txnAppId write.txnVersion commitInfo.userMetadata properties.defaults.*
         schema.autoMerge.enabled=false|true",
        "the defaults of [Delta's options](storage.md#writing) and of a new table's properties",
    ),
    honoured(
        "spark.",
        "local.dir",
        "where rows go that outgrow memory; by default the system's temporary folder",
    ),
    honoured(
        "spark.",
        "app.name redaction.regex openlineage.namespace openlineage.appName openlineage.disabled
         openlineage.parent* openlineage.rootParent* openlineage.transport.*",
        "see [Lineage](lineage.md#where-events-go)",
    ),
    honoured(
        "spark.",
        "cassandra.*",
        "the defaults of [Cassandra's options](connectors.md#cassandra), which checks them",
    ),
    honoured(
        "spark.tributary.",
        "batchRows morselBytes",
        "the rows in a batch, and the bytes of a text file that one thread takes at a time",
    ),
    honoured(
        "fs.",
        "s3a.access.key s3a.secret.key s3a.session.token s3a.aws.credentials.provider s3a.endpoint
         s3a.endpoint.region s3a.path.style.access s3a.connection.ssl.enabled
         s3a.encryption.algorithm s3a.encryption.key s3a.server-side-encryption-algorithm
         s3a.server-side-encryption.key s3a.requester.pays.enabled s3a.retry.limit
         s3a.create.conditional.enabled s3.awsAccessKeyId s3.awsSecretAccessKey s3n.awsAccessKeyId
         s3n.awsSecretAccessKey s3.enableServerSideEncryption s3.serverSideEncryption.kms.keyId",
        "how to reach [S3](storage.md#settings); each `fs.s3a.` key also after `fs.s3a.bucket.NAME.`",
    ),
    honoured(
        "",
        "fs.gs.auth.service.account.json.keyfile fs.gs.auth.type fs.gs.storage.root.url
         google.cloud.auth.service.account.json.keyfile google.cloud.auth.type
         google.cloud.storage.root.url",
        "how to reach [Google Cloud Storage](storage.md#settings)",
    ),
    honoured(
        "fs.azure.",
        "account.key account.key.* sas.fixed.token* account.oauth2.client.* blob.endpoint*",
        "how to reach [Azure](storage.md#settings)",
    ),
    honoured(
        "",
        "fs.defaultFS fs.default.name fs.viewfs.mounttable.* dfs.ha.namenodes.*
         dfs.namenode.rpc-address* dfs.blocksize dfs.replication dfs.client.failover.*
         dfs.client.use.datanode.hostname dfs.client.socket-timeout dfs.data.transfer.protection
         dfs.client.block.write.replace-datanode-on-failure.* hadoop.security.authentication",
        "how to reach [HDFS](storage.md#settings)",
    ),
    // Harmless.
 harmless("spark.sql.", "crossJoin.enabled timeType.enabled scripting.enabled legacy.bangEqualsNot", "what they could forbid is always allowed"),
    harmless(
        "spark.",
        "master remote api.* app.* archives files files.* jars jars.* submit.* deploy.* driver.*
         executor.* executorEnv.* cores.* task.* stage.* scheduler.* speculation speculation.*
         locality.* dynamicAllocation.* default.parallelism memory.* storage.* shuffle.* reducer.*
         broadcast.* rdd.* buffer.* io.* serializer serializer.* kryo.* kryoserializer.* network.*
         rpc.* port.* blockManager.* cleaner.* checkpoint.* blacklist.* excludeOnFailure.*
         decommission.* decommissioning.* resourceManager.* resources.* hadoopRDD.* unsafe.*
         worker.* yarn.* kubernetes.* mesos.* connect.* python.* pyspark.* r.* streaming.* plugins
         emr.* emr-serverless.* glue.* dataproc.* rapids.* comet.* gluten.*",
        "they size, place or tune a cluster's processes; use `--threads` and `--memory-limit`",
    ),
    harmless(
        "spark.",
        "ui.* eventLog.* history.* log.* logConf metrics.* extraListeners openlineage.* acls.*
         admin.* modify.* authenticate authenticate.* ssl.* kerberos.* security.*",
        "they watch or guard Spark's own daemons, of which there are none here",
    ),
    harmless(
        "spark.sql.",
        "adaptive.* autoBroadcastJoinThreshold broadcastTimeout bucketing.* cache.* cbo.*
         codegen.* constraintPropagation.* dynamicPartitionPruning.* exchange.* execution.*
         inMemoryColumnarStorage.* columnVector.* join.* leafNodeDefaultParallelism limit.*
         maxBroadcastTableSize maxSinglePartitionBytes objectHashAggregate.* optimizer.*
         shuffle.* shuffledHashJoinFactor sort.* sortMergeJoinExec.* statistics.*
         subexpressionElimination.* windowExec.* cartesianProductExec.* analyzer.maxIterations
         analyzer.failAmbiguousSelfJoin selfJoinAutoResolveAmbiguity pivotMaxValues
         defaultCacheStorageLevel defaultSizeInBytes requireAllClusterKeysForCoPartition
         tungsten.enabled bloomFilterJoin.* emr.* pyspark.* datetime.java8API.enabled connect.*
         artifact.* session.localRelation* stackTracesInDataFrameContext",
        "they choose how Spark plans and runs a query, and not what it answers",
    ),
    harmless(
        "spark.sql.",
        "files.maxPartitionBytes files.minPartitionNum files.maxPartitionNum files.openCostInBytes
         sources.parallelPartitionDiscovery.* sources.bucketing.* sources.v2.*
         sources.useV1SourceList sources.fileCompressionFactor sources.ignoreDataLocality
         parquet.enable*VectorizedReader parquet.filterPushdown* parquet.pushdown.*
         parquet.aggregatePushdown parquet.columnarReaderBatchSize parquet.recordLevelFilter.*
         parquet.respectSummaryFiles parquet.cacheMetadata parquet.fs.optimized.* orc.*
         avro.*.level avro.filterPushdown.* csv.filterPushdown.* csv.parser.* json.filterPushdown.*
         metadataCacheTTLSeconds filesourceTableRelationCacheSize",
        "they tune how Spark lists, reads and writes files",
    ),
    harmless(
        "spark.sql.",
        "parquet.mergeSchema",
        "the columns of all files are always merged",
    ),
    harmless(
        "",
        "mapreduce.input.fileinputformat.input.dir.recursive mapred.input.dir.recursive",
        "no folder is skipped silently: one beside data files is an error without `recursiveFileLookup`",
    ),
    harmless(
        "spark.sql.",
        "debug.* ui.* repl.* cli.* maxPlanStringLength maxMetadataStringLength planChangeLog.*
         event.* error.* thriftServer.* thriftserver.* queryExecutionListeners
         redaction.options.regex streaming.ui.* streaming.metricsEnabled
         streaming.numRecentProgressUpdates streaming.streamingQueryListeners",
        "they shape what Spark shows; our plans and events show no options",
    ),
    harmless(
        "spark.sql.streaming.",
        "stateStore.* minBatchesToRetain maxBatchesToRetainInMemory pollingDelay stopTimeout
         forceDeleteTempCheckpointLocation stopActiveRunOnRestart checkpointFileManagerClass
         fileSource.log.* fileSink.log.* fileSource.cleaner.* noDataProgressEventInterval
         statefulOperator.checkCorrectness.enabled kafka.useDeprecatedOffsetFetching",
        "they tune Spark's own checkpoints and state",
    ),
    harmless(
        "spark.sql.",
        "catalogImplementation hive.* legacy.allowUntypedScalaUDF legacy.allowHashOnMapType
         legacy.allowNonEmptyLocationInCTAS legacy.allowCreatingManagedTableUsingNonemptyLocation
         legacy.setCommandRejectsSparkCoreConfs legacy.replaceDatabricksSparkAvro.enabled
         legacy.execution.*",
        "they choose Spark's code for a task, or allow what is an error here either way",
    ),
    harmless(
        "spark.databricks.",
        "cluster.* clusterUsageTags.* io.* photon.* adaptive.* optimizer.* driver.* repl.*
         pyspark.* service.* queryWatchdog.* streaming.statefulOperator.* delta.preview.enabled
         delta.optimize.* delta.optimizeWrite.* delta.autoCompact.* delta.autoOptimize.*
         delta.merge.* delta.vacuum.* delta.retentionDurationCheck.enabled delta.formatCheck.enabled
         delta.snapshotPartitions delta.stalenessLimit delta.stats.* delta.checkpoint.*
         delta.maxCommitAttempts delta.replaceWhere.*",
        "they tune Databricks, Delta's file sizes, or Delta statements that we refuse",
    ),
    harmless(
        "hive.",
        "execution.* exec.parallel* exec.reducers.* exec.max.* exec.compress.* exec.scratchdir
         exec.local.scratchdir exec.stagingdir exec.mode.local.* exec.orc.* exec.counters.*
         auto.convert.* mapjoin.* smbjoin.* skewjoin.* join.* map.* mapper.* groupby.* optimize.*
         vectorized.* cbo.* stats.* compute.* merge.* tez.* spark.* llap.* prewarm.* fetch.* limit.*
         input.format hadoop.supports.* mapred.* strict.* enforce.* support.* txn.* compactor.*
         lock.* cli.* server2.* resultset.* querylog.* query.* session.* log.* async.log.* msck.*
         mv.* load.* blobstore.* orc.* intermediate.* aux.jars.path auto.progress.* explain.*
         metastore.client.socket.* metastore.client.connect.* metastore.connect.*
         metastore.schema.* metastore.try.* metastore.sasl.* metastore.kerberos.*
         metastore.execute.setugi warehouse.subdir.inherit.perms",
        "they tune Hive's own engine, which Spark does not use either",
    ),
    harmless(
        "",
        "mapreduce.job.* mapreduce.map.* mapreduce.reduce.* mapreduce.task.* mapreduce.framework.*
         mapreduce.application.* mapreduce.jobhistory.* mapreduce.input.fileinputformat.split.*
         mapreduce.input.fileinputformat.list-status.* mapred.job.* mapred.map.* mapred.reduce.*
         mapred.task.* mapred.child.* mapred.max.split.* mapred.min.split.* mapred.queue.*
         mapred.compress.map.output mapreduce.output.fileoutputformat.compress.type
         mapred.output.compression.type tez.* yarn.* io.file.buffer.size io.sort.* io.compression.*
         io.serializations ipc.* hadoop.tmp.dir hadoop.proxyuser.* datanucleus.*",
        "they tune MapReduce, Tez, YARN and Hadoop's own processes",
    ),
    harmless(
        "",
        "mapreduce.fileoutputcommitter.* mapreduce.outputcommitter.* mapred.output.committer.class
         mapreduce.manifest.committer.* fs.s3a.committer.* parquet.enable.summary-metadata
         parquet.summary.metadata.level spark.sql.sources.outputCommitterClass
         spark.sql.sources.commitProtocolClass spark.sql.parquet.output.committer.class",
        "they choose a committer and its marker files; [ours](storage.md#what-a-commit-promises) always runs",
    ),
    harmless(
        "",
        "parquet.block.* parquet.page.* parquet.dictionary.* parquet.enable.dictionary*
         parquet.writer.* parquet.bloom.filter.* parquet.filter.* parquet.memory.*
         parquet.compression.codec.* parquet.statistics.* parquet.columnindex.* parquet.hadoop.*
         orc.compress.* orc.compression.* orc.stripe.* orc.block.* orc.row.* orc.bloom.* orc.create.index
         avro.mapred.deflate.level",
        "they tune a file's layout, and not its values",
    ),
    harmless(
        "fs.",
        "*.impl *.impl.disable.cache trash.* s3a.connection.* s3a.threads.* s3a.attempts.*
         s3a.retry.* s3a.fast.* s3a.multipart.* s3a.block.* s3a.buffer.* s3a.max.* s3a.paging.*
         s3a.readahead.* s3a.experimental.* s3a.prefetch.* s3a.vectored.* s3a.input.* s3a.socket.*
         s3a.executor.* s3a.list.* s3a.directory.* s3a.multiobjectdelete.* s3a.change.detection.*
         s3a.bucket.probe s3a.user.agent.* s3a.ssl.* s3a.downgrade.* s3a.audit.* s3a.metadatastore.*
         s3a.s3guard.* s3.maxRetries s3.maxConnections s3.consistent* s3.buffer.* s3.multipart.*
         s3.getObject.* s3.sleepTimeSeconds s3n.multipart.* gs.project.id gs.block.* gs.http.*
         gs.inputstream.* gs.outputstream.* gs.batch.* gs.max.* gs.glob.* gs.status.* gs.implicit.*
         gs.performance.* gs.metadata.* gs.working.dir gs.system.bucket gs.reported.* gs.path.*
         gs.application.* gs.auth.service.account.enable azure.io.* azure.read.* azure.write.*
         azure.readaheadqueue.* azure.block.* azure.enable.* azure.account.hns.*
         azure.createRemoteFileSystemDuringInitialization azure.user.agent.* azure.always.use.https",
        "they choose or tune Hadoop's clients of the stores",
    ),
    harmless(
        "",
        "dfs.nameservices dfs.client.* dfs.namenode.* dfs.datanode.* dfs.ha.* dfs.domain.*
         dfs.block.size dfs.encrypt.data.transfer* hadoop.rpc.protection
         hadoop.security.authorization hadoop.security.auth_to_local
         google.cloud.auth.service.account.enable",
        "they are for the servers, which tell a client what they require",
    ),
    // Harmless at some values.
    harmless_at(
        "spark.sql.",
        "caseSensitive=false
         storeAssignmentPolicy=ANSI parser.escapedStringLiterals=false
         parser.quotedRegexColumnNames=false ansi.doubleQuotedIdentifiers=false
         ansi.enforceReservedKeywords=false ansi.relationPrecedence=false charAsVarchar=false
         readSideCharPadding=true chunkBase64String.enabled=true variable.substitute=true
         retainGroupColumns=true lateralColumnAlias.enableImplicitResolution=true
         optimizer.*LegacyIncorrect*=false streaming.multipleWatermarkPolicy=min
         streaming.noDataMicroBatches.enabled=true",
        "another value changes what a query means",
    ),
    harmless_at(
        "spark.sql.legacy.",
        "*=false ctePrecedencePolicy=CORRECTED sizeOfNull=true
         followThreeValuedLogicInArrayExists=true literal.pickMinimumPrecision=true
         histogramNumericPropagateInputType=true viewSchema*=true",
        "another value asks for an older Spark's answers, and we give those of Spark 4",
    ),
    harmless_at(
        "",
        "spark.sql.files.ignoreCorruptFiles=false spark.sql.files.ignoreMissingFiles=false
         spark.sql.files.ignoreInvalidPartitionPaths=false",
        "to pass over a file would lose its rows silently",
    ),
    harmless_at(
        "",
        "spark.sql.sources.default=parquet spark.sql.columnNameOfCorruptRecord=_corrupt_record
         hive.default.fileformat=parquet",
        "name the format, or set `columnNameOfCorruptRecord`, where the files are read or written",
    ),
    harmless_at(
        "",
        "spark.sql.sources.partitionColumnTypeInference.enabled=true
         spark.sql.parquet.binaryAsString=false spark.sql.parquet.int96AsTimestamp=true
         spark.sql.parquet.int96TimestampConversion=false
         spark.sql.parquet.inferTimestampNTZ.enabled=true spark.sql.parquet.fieldId.read.*=false
         parquet.column.index.access=false orc.force.positional.evolution=false
         avro.mapred.ignore.inputs.without.extension=false
         hive.exec.default.partition.name=__HIVE_DEFAULT_PARTITION__ hive.variable.substitute=true",
        "another value changes what is read; a declared schema can give a column another type",
    ),
    harmless_at(
        "spark.sql.",
        "parquet.outputTimestampType=TIMESTAMP_MICROS parquet.writeLegacyFormat=false
         parquet.fieldId.write.enabled=true *RebaseModeInWrite=CORRECTED
         legacy.*RebaseModeInWrite=CORRECTED",
        "another value asks for files in an older reader's form or calendar, which we do not write",
    ),
    harmless_at(
        "spark.sql.",
        "extensions=io.delta.sql.*|org.apache.iceberg.spark.extensions.*
         catalog.spark_catalog=builtin|org.apache.spark.sql.delta.* defaultCatalog=spark_catalog",
        "Delta is built in; other extensions may enforce rules, and other catalogs hold other tables",
    ),
    harmless_at(
        "spark.delta.logStore.",
        "*=*.storage.HDFSLogStore|*.storage.LocalLogStore|*.storage.S3SingleDriverLogStore|*.storage.AzureLogStore|*.storage.GCSLogStore",
        "we commit with the store's own put-if-absent, and so take no part in another store's locking",
    ),
    harmless_at(
        "spark.databricks.",
        "delta.dynamicPartitionOverwrite.enabled=true delta.write.txnVersion.autoReset.enabled=false
         delta.constraints.allowUnenforcedNotNull.enabled=false acl.*=false passthrough.enabled=false",
        "another value changes what a write replaces, or who may read a table",
    ),
    harmless_at(
        "fs.azure.account.",
        "auth.type*=SharedKey|OAuth|SAS
         oauth.provider.type*=*.ClientCredsTokenProvider|*.MsiTokenProvider|*.WorkloadIdentityTokenProvider",
        "we sign in with a key, a fixed SAS token, a client's secret or the machine's identity",
    ),
    harmless_at(
        "",
        "spark.io.encryption.enabled=false",
        "rows that spill to disk are not encrypted; put `spark.local.dir` on an encrypted volume",
    ),
    harmless_at(
        "",
        "spark.openlineage.facets.sql.disabled=false",
        "events always hold the SQL as written; pass what is secret as a variable",
    ),
    harmless_at(
        "",
        "fs.permissions.umask-mode=022|0022",
        "local files follow the process's umask, and those on HDFS follow this key in a site file",
    ),
    protecting_data(harmless_at(
        "fs.",
        "s3.cse.enabled=false s3a.endpoint.fips=false s3a.accesspoint.required=false",
        "we have no client-side encryption, and use the endpoint that `fs.s3a.endpoint` names",
    )),
    // Refused.
    refused(
        "",
        "parquet.encryption.* parquet.crypto.* orc.encrypt orc.mask orc.key.provider",
        "we write no column encryption, so the values would be stored in the clear",
    ),
    protecting_data(refused(
        "",
        "fs.gs.encryption.* google.cloud.encryption.* fs.azure.encryption.* fs.s3a.encryption.context
         fs.s3a.encryption.cse.* fs.s3.cse.*",
        "files would be stored without this encryption; give the bucket a default key",
    )),
    protecting_data(refused(
        "fs.",
        "s3a.acl.default s3.canned.acl",
        "we send no ACL with a file; grant access in the bucket's policy",
    )),
    protecting_data(refused(
        "",
        "fs.s3a.accesspoint.arn fs.s3a.security.credential.provider.path
         fs.s3a.delegation.token.binding fs.gs.auth.impersonation.* google.cloud.auth.impersonation.*",
        "we would reach the store as someone else; give its keys in the settings or the environment",
    )),
    refused(
        "",
        "fs.s3a.assumed.role.* hadoop.security.credential.* fs.azure.account.keyprovider*",
        "we assume no role and open no key store; give the keys in the settings or the environment",
    ),
    refused(
        "fs.",
        "s3a.proxy.* gs.proxy.*",
        "set HTTPS_PROXY in the environment",
    ),
    refused(
        "",
        "hive.metastore.uris hive.metastore.client.factory.class hive.metastore.glue.* javax.jdo.*
         spark.sql.catalog.*",
        "there is no metastore or other catalog, so a name would lead to another table than in Spark",
    ),
    refused(
        "",
        "spark.io.delta.storage.*",
        "we take no part in DynamoDB's locking of a Delta log, so a commit could be lost",
    ),
    refused(
        "",
        "delta.*",
        "it is a table's property; use TBLPROPERTIES, or `spark.databricks.delta.properties.defaults.`",
    ),
    refused(
        "spark.",
        "redaction.string.regex sql.redaction.string.regex",
        "text that matches it would be shown; pass what is secret as a variable",
    ),
    refused(
        "",
        "spark.datasource.* textinputformat.record.delimiter",
        "set it as an option of the input or output",
    ),
];

/// What we do with a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// It does here what it does in Spark.
    Honoured,
    /// It does nothing here, and no row, file or secret is the worse for that.
    Harmless,
    /// As `Harmless` at the values that the table gives, and refused at any other.
    HarmlessAt,
    Refused,
}

/// Keys that are treated alike, for one reason.
#[derive(Debug)]
pub struct Group {
    pub treatment: Treatment,
    /// What stands before each of the keys.
    pub prefix: &'static str,
    /// Separated by blanks. Each is `name` or `name=value|value`, and `*` stands for any text. A key
    /// with values takes only those, and the first is its default.
    pub keys: &'static str,
    /// What the keys do, or why they are harmless or refused.
    pub note: &'static str,
    /// Whether the keys are checked in Hadoop's site files too, most of whose keys are for daemons.
    pub protects_data: bool,
}

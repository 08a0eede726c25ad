//! The table functions that list facts of the language: `collations()` and `sql_keywords()`.

use tributary_plan::{Collation, Column, DataType, Expr, Plan};

use super::string;

/// The words that Spark's grammar knows.
const KEYWORDS: &str = "\
    ADD AFTER AGGREGATE ALIGN ALL ALTER ALWAYS ANALYZE AND ANTI ANY ANY_VALUE APPLY APPROX \
    ARCHIVE ARRAY AS ASC ASENSITIVE ASOF AT ATOMIC AUTHORIZATION AUTO BEGIN BERNOULLI BETWEEN \
    BIGINT BIN BINARY BINDING BIN_DISTRIBUTE_RATIO BIN_END BIN_START BOOLEAN BOTH BUCKET BUCKETS \
    BY BYTE CACHE CALL CALLED CASCADE CASE CAST CATALOG CATALOGS CDC CHANGE CHANGES CHAR \
    CHARACTER CHECK CLEAR CLOSE CLUSTER CLUSTERED CODEGEN COLLATE COLLATION COLLATIONS \
    COLLECTION COLUMN COLUMNS COMMENT COMMIT COMPACT COMPACTIONS COMPENSATION COMPUTE \
    CONCATENATE CONDITION CONSTRAINT CONTAINS CONTINUE COST CREATE CROSS CUBE CURRENT \
    CURRENT_DATABASE CURRENT_DATE CURRENT_PATH CURRENT_SCHEMA CURRENT_TIME CURRENT_TIMESTAMP \
    CURRENT_USER CURSOR DATA DATABASE DATABASES DATE DATEADD DATEDIFF DATE_ADD DATE_DIFF DAY \
    DAYOFYEAR DAYS DBPROPERTIES DEC DECIMAL DECLARE DEFAULT DEFAULT_PATH DEFINED DEFINER DELAY \
    DELETE DELIMITED DESC DESCRIBE DETERMINISTIC DFS DIRECTORIES DIRECTORY DISTANCE DISTINCT \
    DISTRIBUTE DIV DO DOUBLE DROP ELSE ELSEIF END ENFORCED ERROR ESCAPE ESCAPED EVOLUTION EXACT \
    EXCEPT EXCHANGE EXCLUDE EXCLUSIVE EXECUTE EXISTS EXIT EXPLAIN EXPORT EXTEND EXTENDED \
    EXTERNAL EXTRACT FALSE FETCH FIELDS FILEFORMAT FILTER FIRST FLOAT FLOW FOLLOWING FOR FOREIGN \
    FORMAT FORMATTED FOUND FROM FULL FUNCTION FUNCTIONS GENERATED GEOGRAPHY GEOMETRY GLOBAL \
    GRANT GROUP GROUPING HANDLER HAVING HISTORY HOUR HOURS IDENTIFIED IDENTIFIER IDENTITY IF \
    IGNORE ILIKE IMMEDIATE IMPORT IN INCLUDE INCLUSIVE INCREMENT INDEX INDEXES INNER INPATH \
    INPUT INPUTFORMAT INSENSITIVE INSERT INT INTEGER INTERSECT INTERVAL INTO INVOKER IS ITEMS \
    ITERATE JOIN JSON JSON_TABLE KEY KEYS LANGUAGE LAST LATERAL LAZY LEADING LEAVE LEFT LEVEL \
    LIKE LIMIT LINES LIST LOAD LOCAL LOCALTIME LOCATION LOCK LOCKS LOGICAL LONG LOOP MACRO MAP \
    MATCHED MATCH_CONDITION MATERIALIZED MAX MEASURE MERGE METRICS MICROSECOND MICROSECONDS \
    MILLISECOND MILLISECONDS MINUS MINUTE MINUTES MODIFIES MONTH MONTHS MSCK NAME NAMESPACE \
    NAMESPACES NANOSECOND NANOSECONDS NATURAL NEAREST NEXT NO NONE NORELY NOT NULL NULLS NUMERIC \
    OF OFFSET ON ONLY OPEN OPTION OPTIONS OR ORDER ORDINALITY OUT OUTER OUTPUTFORMAT OVER \
    OVERLAPS OVERLAY OVERWRITE PARTITION PARTITIONED PARTITIONS PATH PERCENT PIVOT PLACING \
    POSITION PRECEDING PRIMARY PRINCIPALS PROCEDURE PROCEDURES PROPERTIES PURGE QUALIFY QUARTER \
    QUERY RANGE READ READS REAL RECORDREADER RECORDWRITER RECOVER RECURSION RECURSIVE REDUCE \
    REFERENCES REFRESH RELY RENAME REPAIR REPEAT REPEATABLE REPLACE RESET RESPECT RESTRICT \
    RETURN RETURNS REVOKE RIGHT ROLE ROLES ROLLBACK ROLLUP ROW ROWS SCD SCHEMA SCHEMAS SECOND \
    SECONDS SECURITY SELECT SEMI SEPARATED SEQUENCE SERDE SERDEPROPERTIES SESSION_USER SET SETS \
    SHORT SHOW SIMILARITY SINGLE SKEWED SMALLINT SOME SORT SORTED SOURCE SPECIFIC SQL \
    SQLEXCEPTION SQLSTATE START STATISTICS STORED STRATIFY STREAM STREAMING STRING STRUCT SUBSTR \
    SUBSTRING SYNC SYSTEM SYSTEM_PATH SYSTEM_TIME SYSTEM_VERSION TABLE TABLES TABLESAMPLE TARGET \
    TBLPROPERTIES TERMINATED THEN TIME TIMEDIFF TIMESTAMP TIMESTAMPADD TIMESTAMPDIFF \
    TIMESTAMP_LTZ TIMESTAMP_NTZ TINYINT TO TOUCH TRACK TRAILING TRANSACTION TRANSACTIONS \
    TRANSFORM TRIM TRUE TRUNCATE TRY_CAST TYPE UNARCHIVE UNBOUNDED UNCACHE UNIFORM UNION UNIQUE \
    UNKNOWN UNLOCK UNNEST UNPIVOT UNSET UNTIL UPDATE USE USER USING VALUE VALUES VAR VARCHAR \
    VARIABLE VARIANT VERSION VIEW VIEWS VOID WATERMARK WEEK WEEKS WHEN WHERE WHILE WIDTH WINDOW \
    WITH WITHIN WITHOUT X YEAR YEARS ZONE";

/// The English names of the languages and countries in the collations' names, from Unicode's CLDR.
const DISPLAY_NAMES: &str = "\
    af=Afrikaans,am=Amharic,ar=Arabic,SAU=Saudi Arabia,as=Assamese,az=Azerbaijani,be=Belarusian,\
    bg=Bulgarian,blo=Anii,bn=Bangla,bo=Tibetan,br=Breton,bs=Bosnian,ca=Catalan,ceb=Cebuano,\
    chr=Cherokee,cs=Czech,cy=Welsh,da=Danish,de=German,AUT=Austria,dsb=Lower Sorbian,dz=Dzongkha,\
    ee=Ewe,el=Greek,en=English,USA=United States,eo=Esperanto,es=Spanish,et=Estonian,fa=Persian,\
    AFG=Afghanistan,ff=Fula,fi=Finnish,fil=Filipino,fo=Faroese,fr=French,CAN=Canada,\
    fy=Western Frisian,ga=Irish,gl=Galician,gu=Gujarati,ha=Hausa,haw=Hawaiian,he=Hebrew,\
    ISR=Israel,hi=Hindi,hr=Croatian,hsb=Upper Sorbian,hu=Hungarian,hy=Armenian,id=Indonesian,\
    IDN=Indonesia,ig=Igbo,is=Icelandic,it=Italian,ja=Japanese,ka=Georgian,kk=Kazakh,\
    kl=Kalaallisut,km=Khmer,kn=Kannada,ko=Korean,kok=Konkani,ku=Kurdish,ky=Kyrgyz,\
    lb=Luxembourgish,lij=Ligurian,lkt=Lakota,ln=Lingala,lo=Lao,lt=Lithuanian,lv=Latvian,\
    mk=Macedonian,ml=Malayalam,mn=Mongolian,mr=Marathi,ms=Malay,mt=Maltese,my=Burmese,\
    nb=Norwegian Bokmål,NOR=Norway,ne=Nepali,nl=Dutch,nn=Norwegian Nynorsk,no=Norwegian,\
    nso=Northern Sotho,om=Oromo,or=Odia,pa=Punjabi,IND=India,pl=Polish,ps=Pashto,pt=Portuguese,\
    ro=Romanian,ru=Russian,sa=Sanskrit,se=Northern Sami,si=Sinhala,sk=Slovak,sl=Slovenian,\
    smn=Inari Sami,sq=Albanian,sr=Serbian,BIH=Bosnia & Herzegovina,MNE=Montenegro,SRB=Serbia,\
    st=Southern Sotho,sv=Swedish,sw=Swahili,ta=Tamil,te=Telugu,th=Thai,tk=Turkmen,tn=Tswana,\
    to=Tongan,tr=Turkish,ug=Uyghur,uk=Ukrainian,ur=Urdu,uz=Uzbek,vi=Vietnamese,wae=Walser,\
    wo=Wolof,xh=Xhosa,yi=Yiddish,yo=Yoruba,zh=Chinese,CHN=China,SGP=Singapore,\
    HKG=Hong Kong SAR China,MAC=Macao SAR China,TWN=Taiwan,zu=Zulu";

pub(super) const LISTINGS: [&str; 2] = ["collations", "sql_keywords"];

pub(super) fn listing(function: &str) -> Option<Plan> {
    match function {
        "collations" => Some(collations()),
        "sql_keywords" => Some(keywords()),
        _ => None,
    }
}

/// A word is reserved only under `enforceReservedKeywords`, which we refuse.
fn keywords() -> Plan {
    let columns = vec![
        Column::new("keyword", DataType::String),
        Column::new("reserved", DataType::Boolean),
    ];
    let row = |word| vec![string(word), Expr::boolean(false)];
    Plan::values(columns, KEYWORDS.split(' ').map(row).collect())
}

fn collations() -> Plan {
    let names = "CATALOG SCHEMA NAME LANGUAGE COUNTRY ACCENT_SENSITIVITY CASE_SENSITIVITY \
        PAD_ATTRIBUTE ICU_VERSION";
    let columns = names.split(' ').map(|it| Column::new(it, DataType::String));
    Plan::values(columns.collect(), Collation::all().map(describe).collect())
}

/// `ICU_VERSION` is null, since our rules come from ICU4X, and not from a version of ICU.
fn describe(collation: Collation) -> Vec<Expr> {
    let display_name = |code: &str| {
        let mut entries = DISPLAY_NAMES.split(',');
        entries.find_map(|entry| entry.strip_prefix(code)?.strip_prefix('='))
    };
    let mut parts = collation.locale().unwrap_or_default().split('_');
    let language = parts.next().and_then(display_name);
    let country = parts.next_back().and_then(display_name);
    let name = collation.to_string();
    let texts = [
        Some("SYSTEM"),
        Some("BUILTIN"),
        Some(name.as_str()),
        language,
        country,
        Some(match collation.ignores_accents {
            true => "ACCENT_INSENSITIVE",
            false => "ACCENT_SENSITIVE",
        }),
        Some(match collation.ignores_case || collation.is_lowercase() {
            true => "CASE_INSENSITIVE",
            false => "CASE_SENSITIVE",
        }),
        Some(match collation.ignores_trailing_spaces {
            true => "RTRIM",
            false => "NO_PAD",
        }),
        None,
    ];
    (texts.map(|text| text.map_or(Expr::null(DataType::String), string))).into()
}

"""Common short words of many languages. No list needs to be complete: a word that is on none is judged by its shape."""


def _words(*groups: str) -> frozenset[str]:
    return frozenset(" ".join(groups).split())


# These stand before a name, and a name may begin like a sentence, as in "Mr. He" or "vs. The Crown".
TITLES = _words(
    "mr mrs ms messrs dr drs prof rev hon st mt ft gen col maj capt lt lieut sgt cpl adm brig cmdr gov sen rep pres",
    "supt insp det const fr msgr amb atty vs cf viz e.g i.e a.k.a feat",
    "sr sra srta sres dra lic licda lcda lcdo ing arq gral cnel tte cmte cdte pdte pdta excmo excma ilmo ilma av avda",
    "pza sta sto dña mtro mtra pbro exmo exma profa eng engo dep mme mlle mgr bd boul ste p.ex p.ej",
    "sig dott avv mons geom rag sig.ra dott.ssa prof.ssa",
    "hr frl bzw vgl sog sogen ehem stellv inkl exkl zzgl ggf bspw z.b d.h u.a dhr mevr mw bijv o.a t.ex f.eks bl.a",
    "ul pl ks św płk ppłk mjr kpt inż hab tzw m.in np tj tzv např mudr judr phdr doc nám özv ifj",
    "doç yrd uzm sn jl jln bpk hj kec kab tp ts ths pgs gs",
    "ул просп пер пл наб пос дер проф акад доц ген св тов напр т.е т.н т.к вул пров смт бул οδ λεωφ καθ δρ αγ π.χ",
)

# These can also end a sentence. Only those that would pass for whole words need to be here.
ENGLISH_ABBREVIATIONS = _words(
    "etc approx appx incl excl esp est dept govt intl natl asst assoc assn admin exec corp inc bros univ inst misc",
    "min max avg vol para chap sect fig figs ref refs tel ext mil mln bil yrs hrs mins secs lbs gal tbsp pkg apt ave",
    "jan feb apr jun jul aug sep sept oct nov dec tues thurs fri prev orig attn abbr dist prov pop elev alt temp",
    "fed dir sec secy prelim environ intnl internat ibid seq",
)
ABBREVIATIONS = ENGLISH_ABBREVIATIONS | _words(
    "aprox depto dpto dcha izda izqda apdo admón atte ltda pág págs núm núms arts caps vols profs sras dras dres uds",
    "gdor edo cía hnos ctra art mar abs ziff evtl usw amer italien allgem enz blz osv resp por tys godz stb ill",
    "тыс млн млрд руб коп грн обл стр корп им академ эконом тис εκατ δισ إلخ الخ डब्ल्यू",
)

ENGLISH = _words(
    "the and of to that this these those with from by at it its he she they we you his her their our is are were has",
    "have had been be not but which who would said there on was than whether",
)

_ENGLISH_OPENERS = (ENGLISH - {"of", "said"}) | _words(
    "a an i in as if for so or no yet when while after before since although though however meanwhile then now also",
    "some many most all both each other others another such one two three several what why how where here my your nor",
    "according despite during because instead still later earlier last today yesterday nobody none nothing only even",
    "once about among under over between without do does did please thus therefore moreover finally more any every",
)
_FOREIGN_OPENERS = _words(
    "el la los las un una unos en por para con sin pero según este esta estos estas esto eso ese esa es se su sus lo y",
    "además desde tras cuando aunque también nadie hay ya así como si durante ahora entre ante hasta todo todos",
    "o os um uma em na nos nas ele ela eles elas isso isto esse essa mas não segundo ainda já com após foi há ninguém",
    "le les une il ils elle elles nous je ce cet cette ces dans pour mais selon sur avec après depuis en et au aux",
    "cela aucun aucune personne l c d j qu",
    "gli uno questo questa questi non nel nella nei per ma secondo dopo anche nessuno inoltre sono è e",
    "der die das den dem ein eine einen einem er sie wir ich im am auf aus bei mit nach für doch aber auch und dies",
    "diese dieser dieses damit dabei dort laut seit nun wie wenn zudem außerdem niemand zum zur vor bis da danach",
    "de het een hij zij ze wij ik dit dat deze maar ook volgens op bij voor er daar toen",
    "det denna detta dette denne ett han hon hun vi jag jeg men och og på ingen enligt ifølge efter etter der när",
    "se hän tämä mutta myös ei ne sen kun",
    "w z na nie to ten ta ale jak według po od nikt jest jego jej oni ona czy dla przez jednak",
    "v ve podle tento tato toto nikdo je jeho při pro když však",
    "az ez ezt egy nem de és ha azt senki szerint még már",
    "bu bir şu ancak ama ve ayrıca fakat kimse daha her bunun",
    "în acest această dar nu potrivit după pe",
    "ini itu dia ia mereka kami saya namun tetapi menurut tidak pada dalam para sebelumnya selain sementara hal",
    "các những một theo trong tuy nhưng không đây đó ông bà họ tôi sau khi hiện tại với",
    "в во на по с о об из к у от для при за и а но не это этот эта эти он она они мы я как так также однако после",
    "ранее сейчас там никто его ее её их если когда кроме все всё",
    "це цей ця ці він вона вони ми і й з але також як після проте ніхто про зараз його",
    "ο η το οι τα στο στη στην στις σε με για από αυτό αυτή δεν και αλλά όμως ωστόσο σύμφωνα κανείς ένα μια",
)
# A capital on one of these marks the start of a sentence, since it is seldom a name.
OPENERS = _ENGLISH_OPENERS | _FOREIGN_OPENERS

# These begin surnames and place names as well as sentences.
NAME_PARTICLES = _words("de del della di da do dos das du van von ten ter el la le los las al o d l")

# A line that ends in one of these has not finished.
CONNECTIVES = _words(
    "the a an of to that and or but with from by at for in on as than whether is are was were has have had not",
    "que de del el la los las un una y en por para con o os do da dos das em no na um uma e le les des du une et à au",
    "che di il della per dass der die den dem ein eine und von im am mit für zu dat het een van att at och og av af på",
    "że w z i že v hogy az és ve bahwa yang dan rằng của và что чтобы будто в на и с по из що у з та ότι πως ο η",
    "το του της και أن إن في من على إلى कि और के की का ने",
)

# These count against a passage being English.
FOREIGN = (_FOREIGN_OPENERS | CONNECTIVES) - _ENGLISH_OPENERS - ENGLISH

# Hindi and its neighbours end a sentence with a verb, which is often as short as an abbreviation.
INDIC_FINAL_VERBS = _words(
    "है हैं था थी थे थीं हूं हूँ हो गया गई गए गयी गये हुआ हुई हुए किया दिया लिया कहा दी ली होगा होगी होंगे रहा रही रहे",
    "नहीं चाहिए सकता बताया आहे आहेत होते होता होती नाही केली केले છે હતી હતો હતા હતું નથી",
)
